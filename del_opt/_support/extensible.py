"""A base for the classes that users extend by overriding hooks: structures and oracles."""

from typing import Any, ClassVar


class Extensible:
    """Each subclass registers, as it is defined, the names that it adds to the library's class.

    The library's own classes are declared with `built_in=True`. They may take short cuts, such as a closed form,
    that know nothing of a user's hooks, so they ask `defines` before they take one.
    """

    _built_in: ClassVar[Any]
    """The nearest class that was declared with `built_in=True`."""
    __added__: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, built_in: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        if built_in:
            cls._built_in = cls
        else:
            # A mixin from elsewhere has registered nothing, so all its names count.
            of_bases = (getattr(base, "__added__", dir(base)) for base in cls.__bases__)
            cls.__added__ = frozenset(vars(cls)).union(*of_bases)

    @property
    def is_built_in(self) -> bool:
        """Whether this is an object of one of the library's classes, and not of a user's subclass."""
        return type(self) is self._built_in

    def defines(self, *names: str) -> bool:
        """Return whether the user's class, or this object itself, defines any of these names."""
        of_class = () if self.is_built_in else vars(type(self))  # with any that were assigned since its definition
        return any(name in self.__added__ or name in of_class or name in vars(self) for name in names)
