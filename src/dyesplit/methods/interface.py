"""What every method is given and what it returns: arrays in, arrays out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from dyesplit.errors import InputError
from dyesplit.modality import MODALITIES, Modality, modality_named
from dyesplit.sample.noise import Noise
from dyesplit.vocabulary import Array, Kind, Progress, silent

__all__ = ["Doubt", "Method", "Problem", "Separation"]


@dataclass(frozen=True)
class Problem:
    """What a method is given: a sample of one or more images, with bad bands already left out.

    A method must not write to these arrays.

    Parameters
    ----------
    modality : {"fluorescence", "brightfield"}
        It is kept as a `dyesplit.modality.Modality`, which equals that string.
    signal : ndarray of shape (band, y, x)
        Float32, finite and C-contiguous: counts less the offset, which noise can take below zero, or optical
        density, -log10(intensity / white).
    valid : ndarray of shape (y, x)
        False at a saturated, hot, missing or masked pixel, and in the gutter between two patches of a large
        image. There the signal is 0 and means nothing.
    n_dyes : int, optional
        The number of dyes, with the known ones; None if they are to be counted.
    wavelengths, excitation : ndarray of shape (band,), optional
        The bands' centres, and the light that excited each, in nm.
    is_rgb : bool
        Whether the bands are red, green and blue.
    known : mapping
        Name to (n, band) sample spectra, most often one. The names "autofluorescence",
        "autofluorescence (2)" and so on are of that kind, as `dyesplit.vocabulary.kind_named` tells.
    dyes : tuple of str
        Names that the user gave without spectra.
    noise : Noise, optional
        Each band's variance, as gain * signal + read, in the signal's units.
    progress : callable
        To be called with "spectra" and the share that is done. It may raise `Cancelled`.
    band_names : tuple of str or None
        For each band, the name of the dye that it is meant for, or None; empty if no band has one. A band
        named as autofluorescence shows only that. No two are alike, and one that means a name in `dyes` or
        `known` is spelt as it is there.

    Examples
    --------
    >>> import numpy as np
    >>> from dyesplit.methods.interface import Problem
    >>> problem = Problem("fluorescence", np.ones((3, 4, 5), "f4"), np.ones((4, 5), bool), n_dyes=2)
    >>> problem.signal[:, problem.valid].shape
    (3, 20)
    """

    modality: Modality
    signal: Array
    valid: Array
    n_dyes: int | None = None
    wavelengths: Array | None = None
    excitation: Array | None = None
    is_rgb: bool = False
    known: Mapping[str, Array] = field(default_factory=dict)
    dyes: tuple[str, ...] = ()
    noise: Noise | None = None
    progress: Progress = silent
    band_names: tuple[str | None, ...] = ()

    def __post_init__(self) -> None:
        # A Modality equals its name, so this keeps the value that was given and only settles its type.
        object.__setattr__(self, "modality", modality_named(self.modality))

    def required_count(self, method: str) -> int:
        """The number of dyes, for a method that cannot count them.

        Parameters
        ----------
        method : str
            The method's name, for the error's message.

        Returns
        -------
        int
            1 or more.

        Raises
        ------
        InputError
            If the user gave no number.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit.methods.interface import Problem
        >>> problem = Problem("fluorescence", np.ones((3, 4, 5), "f4"), np.ones((4, 5), bool), n_dyes=2)
        >>> problem.required_count("mine")
        2
        """
        if not self.n_dyes:
            raise InputError(f"{method} cannot count dyes; give their number, 1 or more (n_dyes, --dyes)")
        return self.n_dyes


@dataclass(frozen=True)
class Doubt:
    """How far the data leave one spectrum open.

    Parameters
    ----------
    rivals : ndarray of shape (n, band)
        Other spectra, of any scale, that explain the image about as well. With none, the spectrum counts as
        given.
    never_without : int, optional
        The row of the component that it is not seen apart from.
    faint : bool
        Whether it barely stands above the noise.
    crowded : bool
        Whether the image holds more components than were asked for.
    reliable : bool, optional
        The method's own decision, in place of the one that the rivals' angles give.
    reason : str, optional
        Its own words, in which ``{name}`` and ``{other}`` stand for the components' names.
    other : int, optional
        The row of the component that `reason` calls ``{other}``.

    Examples
    --------
    >>> import numpy as np
    >>> from dyesplit.methods.interface import Doubt
    >>> Doubt(np.array([[1, 0.4, 0], [1, 0.6, 0]]), never_without=1).faint
    False
    """

    rivals: Array
    never_without: int | None = None
    faint: bool = False
    crowded: bool = False
    reliable: bool | None = None
    reason: str | None = None
    other: int | None = None


@dataclass(frozen=True)
class Separation:
    """A method's answer. Spectra may have any scale and order: fitting normalises, names and sorts them.

    Parameters
    ----------
    spectra : ndarray of shape (component, band)
        In the problem's bands.
    kinds : tuple of str
        For each component, "dye", "autofluorescence" or "artifact".
    names : tuple of str or None, optional
        For each component, its name if the method knows it, such as a key of `known`. None leaves the name
        to be found, and "" asks for a neutral one.
    maps : ndarray of shape (component, y, x), optional
        The method's own, such that spectra.T @ maps is about signal - zero.
    zero : ndarray of shape (band,), optional
        The signal where there is no dye, if the method finds that it is not 0. It moves the baseline.
    signed : ndarray of shape (component,), optional
        Whose maps may go below zero; by default the artifacts'.
    scree : ndarray of shape (n,), optional
        The strengths of the principal directions, in falling order.
    classification : ndarray of shape (y, x), optional
        Uint8: 0 outside the body, 1 background, 2 target.
    doubts : callable, optional
        Gives a `Doubt` for each component, when verdicts are first wanted.
    present : ndarray of shape (component,), optional
        Whether each is in the image; by default all are. An absent dye's spectrum is the one expected of it,
        or zeros if nothing is known of it.
    solver : {"nnls", "least-squares", "weighted"}, optional
        What suits this image, in place of the method's usual one.

    Examples
    --------
    >>> import numpy as np
    >>> from dyesplit.methods.interface import Separation
    >>> Separation(np.array([[9, 3, 0], [2, 2, 1]]), kinds=("dye", "autofluorescence")).maps is None
    True
    """

    spectra: Array
    kinds: tuple[Kind, ...]
    names: tuple[str | None, ...] | None = None
    maps: Array | None = None
    zero: Array | None = None
    signed: Array | None = None
    scree: Array | None = None
    classification: Array | None = None
    doubts: Callable[[], list[Doubt]] | None = None
    present: Array | None = None
    solver: str | None = None


class Method(ABC):
    """A way to find spectra. Subclasses are frozen dataclasses whose fields are their settings.

    Attributes
    ----------
    name : str
        What the model records as its method.
    modalities : tuple of str
        The modalities that it is for; by default both.
    whole_image : bool
        Whether it wants every pixel and not a sample, so as to return its own maps; by default False.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import dyesplit
    >>> from dyesplit import simulate
    >>> from dyesplit.methods.interface import Method, Separation
    >>> @dataclass(frozen=True)
    ... class MeanColour(Method):
    ...     name = "mean-colour"
    ...
    ...     def separate(self, problem):
    ...         return Separation(problem.signal[:, problem.valid].mean(axis=1)[None], ("dye",))
    >>> dyesplit.fit(simulate.cells(size=32).image, "fluorescence", method=MeanColour()).method
    'mean-colour'
    """

    name: ClassVar[str]
    modalities: ClassVar[tuple[str, ...]] = tuple(MODALITIES)
    whole_image: ClassVar[bool] = False

    def solver(self, modality: Modality) -> str:
        """What makes maps from its spectra, unless the user names another.

        Parameters
        ----------
        modality : {"fluorescence", "brightfield"}
            That of the images.

        Returns
        -------
        str
            "nnls", "least-squares" or "weighted".

        Examples
        --------
        >>> from dyesplit.methods import Sca
        >>> Sca().solver("brightfield")
        'nnls'
        """
        return "nnls"

    @abstractmethod
    def separate(self, problem: Problem) -> Separation:
        """Find the spectra.

        Parameters
        ----------
        problem : Problem
            The (band, y, x) signal, and what the user knows.

        Returns
        -------
        Separation
            The (component, band) spectra, their kinds, and whatever else the method finds.

        Examples
        --------
        >>> import numpy as np
        >>> from dyesplit.methods import PgNmf
        >>> from dyesplit.methods.interface import Problem
        >>> signal = np.random.default_rng(0).random((3, 8, 8), "f4")
        >>> problem = Problem("fluorescence", signal, np.ones((8, 8), bool), n_dyes=2)
        >>> PgNmf(iterations=5, autofluorescence=False).separate(problem).spectra.shape
        (2, 3)
        """
