"""Stain normalisation and augmentation of 8-bit RGB tiles and slides."""

from dyesplit.normalize.augmenter import StainAugmenter
from dyesplit.normalize.mapping import StainMapping
from dyesplit.normalize.normalizer import StainNormalizer

__all__ = ["StainAugmenter", "StainMapping", "StainNormalizer"]
