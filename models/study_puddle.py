"""What knowing a puddle world is worth. It writes study_puddle.png and study_puddle.tex into the current folder."""

import del_opt as do


def puddles(n):
    known = do.generators.puddle_world_structures(n)
    return do.generators.puddle_world(n), {
        "no structure": do.Unstructured(),
        "known moves": known["known-moves"],
        "and Lipschitz rewards": known["lipschitz"],
    }


table = do.sweep(puddles, {"n": [4, 6, 8, 10, 12]}, time_limit=30)
wide = table.pivot(index="n", columns="structure", values="value")[table.structure.unique()]
print(do.export_table(wide, "study_puddle.tex", digits=3))
ax = do.plots.lines(table, log_y=True)
ax.set(xlabel="cells along a side", title="K in a puddle world, by what the learner knows")
ax.figure.savefig("study_puddle.png")
