"""Likelihoods. To add one, subclass `Family` and return it from a method's `family`."""

from oddsmith.glm.families.base import Family
from oddsmith.glm.families.conditional import Conditional
from oddsmith.glm.families.logit import Binomial, Logit, Multinomial, logit_family
from oddsmith.glm.families.ordinal import Ordinal

__all__ = ["Binomial", "Conditional", "Family", "Logit", "Multinomial", "Ordinal", "logit_family"]
