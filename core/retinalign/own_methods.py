"""Adding a binning rule, an estimator or a measure of one's own. Each is then chosen by its name, like any other."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from retinalign.additions import add
from retinalign.arrays import Array
from retinalign.density.rules import RULES
from retinalign.density.table import FAMILIES
from retinalign.errors import SettingsError
from retinalign.scoring.measures import MEASURES


def add_rule(name: str, count: Callable[[Array], float], *, label: str = "", summary: str = "") -> None:
    """Add a binning rule, for `estimator=name`.

    Parameters
    ----------
    name : str
        One word that no built-in method has. An earlier addition of that name is replaced.
    count : callable
        Gets one image's values in the overlap, as a 1-D array on a 0-255 scale, and returns how many equal bins should
        span them. That is rounded up, and kept between 2 and 256.
    label, summary : str
        What lists show. By default, the name and the first line of the function's docstring.

    Examples
    --------
    >>> ra.add_rule("rice", lambda values: 2 * len(values) ** (1 / 3))
    """
    _require_free(name, *RULES, *FAMILIES)
    add("rule", name, count, label, summary)


def add_estimator(name: str, joint: Callable[[Array, Array], ArrayLike], *, label: str = "", summary: str = "") -> None:
    """Add an estimator of the joint distribution, for `estimator=name`.

    Parameters
    ----------
    name, label, summary : str
        As in `add_rule`.
    joint : callable
        Gets the fundus's and the SLO's values at the same pixels, as two 1-D arrays on a 0-255 scale. It returns a
        square array of weights, always of one size, whose rows follow the fundus.

    Examples
    --------
    >>> ra.add_estimator("coarse", lambda a, b: np.histogram2d(a, b, 8, [(0, 255)] * 2)[0])
    """
    _require_free(name, *RULES, *FAMILIES)
    add("estimator", name, joint, label, summary)


def add_measure(
    name: str, score: Callable[[Array], float], *, maximised: bool = True, label: str = "", summary: str = ""
) -> None:
    """Add a measure of similarity, for `measure=name`.

    Parameters
    ----------
    name, label, summary : str
        As in `add_rule`.
    score : callable
        Gets the joint probabilities, whose rows follow the fundus, and returns a number.
    maximised : bool
        False for a score that is lowest when the images are aligned.

    Examples
    --------
    >>> ra.add_measure("energy", lambda joint: (joint**2).sum())
    """
    _require_free(name, *MEASURES, "renyi")
    add("measure", name, score, label, summary, maximised)


def _require_free(name: str, *taken: str) -> None:
    if name in taken:
        raise SettingsError(f"{name} is the name of a built-in method: choose another.")
