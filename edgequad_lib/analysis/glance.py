"""A cohort in one figure."""

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure

from edgequad_lib.analysis.style import DIVERGING
from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.networks.estimators import pearson


def cohort_figure(cohort: Cohort) -> Figure:
    """Draw the classes by site, their motion if it is known, and the first subject's matrix."""
    subjects = cohort.subjects.assign(
        label=cohort.subjects["label"].map(_plain), site=cohort.subjects["site"].map(_plain)
    )
    classes = [_plain(name) for name in cohort.classes]
    colours = dict(zip(classes, sns.color_palette("colorblind", len(classes)), strict=True))
    figure = Figure(figsize=(8.4, max(2.9, 0.9 + 0.16 * subjects["site"].nunique())))
    sites, motion, matrix = figure.subplots(1, 3, width_ratios=(1, 0.8, 1.15))

    by_class = {"hue": "label", "hue_order": classes, "palette": colours}
    ordered = subjects.sort_values("site")
    sns.histplot(ordered, y="site", multiple="stack", shrink=0.8, alpha=1, ax=sites, **by_class)
    sites.set(xlabel="Subjects", ylabel="Site")
    sns.move_legend(sites, "lower center", bbox_to_anchor=(0.5, 1), ncols=2, title=None)

    if "motion" in subjects and subjects["motion"].notna().any():
        sns.ecdfplot(subjects, x="motion", legend=False, ax=motion, **by_class)
        motion.set(xlabel="Mean displacement (mm)", ylabel="Share of the class below")
    else:
        motion.text(0.5, 0.5, "Motion is not known", ha="center", transform=motion.transAxes)
        motion.set_axis_off()

    scans = cohort.views[0]
    first = scans.arrays[0]
    if scans.series is not None:
        first = pearson(first[:, :: int(np.ceil(first.shape[1] / 1000))])
    unit = "Unit, before clustering" if scans.clustering else "Region"
    image = matrix.imshow(first, cmap=DIVERGING, vmin=-1, vmax=1)
    matrix.set(xlabel=unit, ylabel=unit, title="One subject")
    figure.colorbar(image, label="Correlation", shrink=0.8)
    kind = "simulated" if cohort.simulated else "real"
    figure.suptitle(_plain(f"{cohort.name} on {cohort.atlas}: {len(cohort)} {kind} subjects"))
    return figure


def _plain(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")
