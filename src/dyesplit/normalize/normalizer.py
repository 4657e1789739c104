"""Bringing images to the colours of a target."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, Self

from dyesplit.errors import InputError
from dyesplit.normalize.appearance import Appearance, appearance_of, matrix_between
from dyesplit.normalize.file import load, to_json
from dyesplit.normalize.images import changed, each_image
from dyesplit.normalize.mapping import StainMapping, recoloured
from dyesplit.normalize.stains import Dyes, Stains, stains_found, stains_named
from dyesplit.normalize.tissue import pooled_tissue

LEAST_PRESENCE = 0.5  # of some stain, in a target


class StainNormalizer:
    """Brings 8-bit RGB tiles and slides to the colours of a target image.

    Each image's white level, and its stains' colours and strengths, are estimated and moved to the
    target's by one linear change of optical density. What is no stain, such as red cells and pigment, is
    carried along. A stain that an image lacks is not added to it.

    A fitted normaliser is a plain callable that can be pickled, so it serves in a data loader's workers.

    Parameters
    ----------
    dyes : str, sequence of str or mapping, optional
        One to three stains: a set such as "H&E" or "H-DAB", or their names. A mapping gives a stain that
        the catalogue lacks its densities in red, green and blue. By default they are found in the target.

    Examples
    --------
    >>> import dyesplit
    >>> from dyesplit import simulate
    >>> target, tile = (simulate.scanned_tile(seed=seed).image.values.transpose(1, 2, 0) for seed in (1, 2))
    >>> normalizer = dyesplit.StainNormalizer("H&E").fit(target)
    >>> normalizer.transform(tile).shape
    (256, 256, 3)
    """

    def __init__(self, dyes: Dyes | None = None) -> None:
        self._named = None if dyes is None else stains_named(dyes)
        self._fitted: tuple[Stains, Appearance] | None = None

    def __repr__(self) -> str:
        state = "fitted" if self._fitted else "not fitted"
        return f"<StainNormalizer of {', '.join(self.names) or 'any stains'}, {state}>"

    @property
    def names(self) -> tuple[str, ...]:
        """The stains that were named, or found in the target."""
        stains = self._fitted[0] if self._fitted else self._named
        return stains.names if stains else ()

    def fit(self, target: Any) -> Self:
        """Learn the colours to bring images to.

        Parameters
        ----------
        target : ndarray of shape (y, x, 3), or any form that `transform` takes
            A well-stained tile or slide. A batch or list counts as parts of one slide.

        Returns
        -------
        StainNormalizer
            This one.

        Raises
        ------
        InputError
            If the target shows next to no stain.

        Examples
        --------
        >>> import dyesplit
        >>> from dyesplit import simulate
        >>> dyesplit.StainNormalizer("H-DAB").fit(simulate.scanned_tile(stains=["H-DAB"]).image).names
        ('hematoxylin', 'DAB')
        """
        images = list(each_image(target))
        tissue = pooled_tissue(images)
        stains = self._named or stains_found(images)
        appearance = appearance_of(tissue, stains)
        if appearance.presence.max() < LEAST_PRESENCE:
            raise InputError(
                f"the target shows next to no {' or '.join(stains.names)}; choose a well-stained one"
            )
        self._fitted = stains, appearance
        return self

    def transform(self, image: Any) -> Any:
        """The image in the target's colours. Calling the normaliser does the same.

        Parameters
        ----------
        image : ndarray of shape (y, x, 3) or (n, y, x, 3), PIL image, Dask array, DataArray, path or list
            8-bit RGB; an array's or PIL image's alpha is kept. Each image of a batch or list is estimated
            alone. A slide of any size gets one mapping.

        Returns
        -------
        ndarray of shape (y, x, 3), or the form that was given
            uint8. A lazy slide stays lazy. A path gives (y, x, 3): a Dask array past 128 MiB.

        Examples
        --------
        >>> import numpy as np
        >>> import dyesplit
        >>> from dyesplit import simulate
        >>> normalizer = dyesplit.StainNormalizer("H&E").fit(simulate.scanned_tile().image)
        >>> glass = normalizer.transform(np.full((64, 64, 3), 230, np.uint8))
        >>> bool(glass.min() > 200)
        True
        """
        return changed(image, lambda planes: recoloured(self._mapping_for([planes]), planes))

    def __call__(self, image: Any) -> Any:
        return self.transform(image)

    def mapping_for(self, slide: Any) -> StainMapping:
        """One mapping for a whole slide, to give to each of its tiles.

        Parameters
        ----------
        slide : path, ndarray of shape (y, x, 3), or any form that `transform` takes
            A batch, list or iterator counts as tiles of one slide. Only a sample of a lazy slide is read.

        Returns
        -------
        StainMapping
            It estimates nothing more, so tiles join with no seams.

        Examples
        --------
        >>> import numpy as np
        >>> import dyesplit
        >>> from dyesplit import simulate
        >>> slide = simulate.scanned_tile(seed=1).image.values.transpose(1, 2, 0)
        >>> normalizer = dyesplit.StainNormalizer("H&E").fit(simulate.scanned_tile(seed=2).image)
        >>> mapping = normalizer.mapping_for(slide)
        >>> np.array_equal(mapping(slide[:64, :64]), normalizer.transform(slide)[:64, :64])
        True
        """
        return self._mapping_for(each_image(slide))

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the fitted normaliser as a small JSON file, which holds no pixel of the target.

        Parameters
        ----------
        path : str or path-like
            The file to write. `dyesplit normalize` takes it as its target.
        overwrite : bool
            Replace a file of that name.

        Examples
        --------
        >>> import dyesplit
        >>> from dyesplit import simulate
        >>> dyesplit.StainNormalizer("H&E").fit(simulate.scanned_tile().image).save("normalizer.json")
        """
        from dyesplit.io.write import atomic

        text = self.to_json()
        with atomic(Path(path), overwrite=overwrite) as draft:
            draft.write_text(text, "utf-8", newline="")

    def to_json(self) -> str:
        """What `save` writes.

        Returns
        -------
        str
            The stains' names, and their look in the target.

        Examples
        --------
        >>> import json
        >>> import dyesplit
        >>> from dyesplit import simulate
        >>> json.loads(dyesplit.StainNormalizer("H&E").fit(simulate.scanned_tile().image).to_json())["names"]
        ['hematoxylin', 'eosin']
        """
        return to_json(*self._require_fit())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote.

        Parameters
        ----------
        path : str or path-like
            The JSON file.

        Returns
        -------
        StainNormalizer
            It gives the same pixels as the one that was saved.

        Examples
        --------
        >>> import dyesplit
        >>> from dyesplit import simulate
        >>> dyesplit.StainNormalizer("H&E").fit(simulate.scanned_tile().image).save("normalizer.json")
        >>> dyesplit.StainNormalizer.load("normalizer.json")
        <StainNormalizer of hematoxylin, eosin, fitted>
        """
        normalizer = cls()
        normalizer._fitted = load(Path(path))
        normalizer._named = normalizer._fitted[0]
        return normalizer

    def _mapping_for(self, images: Iterable[Any]) -> StainMapping:
        stains, target = self._require_fit()
        source = appearance_of(pooled_tissue(images), stains)
        return StainMapping(source.white, target.white, matrix_between(source, target, stains))

    def _require_fit(self) -> tuple[Stains, Appearance]:
        if not self._fitted:
            raise InputError("the normaliser has no target; call fit(target) first")
        return self._fitted
