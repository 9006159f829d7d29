"""Signs of seeded random projections of the centred rows. Only the mean is learned."""

import numpy as np

from hashmesh_core.methods.linear import LinearHasher
from hashmesh_core.model import Hasher, Method, Settings
from hashmesh_core.training.moments import find_centre
from hashmesh_core.training.site import Site
from hashmesh_core.training.steps import Report, Steps


def train(site: Site, settings: Settings) -> Steps[Hasher]:
    centre = yield from find_centre(site)
    yield Report("moments")
    directions = np.random.default_rng(settings.seed).standard_normal((len(centre.mean), settings.bits))
    return LinearHasher(centre.mean, directions)


METHOD = Method(Settings, train, LinearHasher.load)
