"""K against the size of a SysAdmin network. It writes study_sysadmin.png into the current folder."""

import del_opt as do


def network(n):
    known = do.generators.sysadmin_structures(n, "star")
    return do.generators.sysadmin(n, "star"), {"no structure": do.KnownRewards(), **known}


table = do.sweep(network, {"n": [2, 3, 4, 5, 6, 7]})
print(do.export_table(table.pivot(index="n", columns="structure", values="value"), digits=3))
ax = do.plots.lines(table, log_y=True)
ax.set(xlabel="machines", title="K in a star network with known rewards")
ax.figure.savefig("study_sysadmin.png")
