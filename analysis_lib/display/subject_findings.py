"""The sentences and tables with which a chapter reports a knot in repeated measures."""

from ..workflows.knot_comparison import KnotComparison
from ..workflows.repeated_measures import RepeatedMeasuresAnalysis
from .numbers import format_interval, format_knot_set, format_position
from .prose import Prose, join_phrases, phrase
from .subjects import format_subject_estimates
from .tables import show_table
from .verdicts import KINDS

_VERDICTS = {
    "none": "In {count} subjects there is **no clear evidence** that the mean of *{y}* departs "
    "from one straight line in *{x}* ({pvalue:p}).",
    "bend": "In {count} subjects the mean of *{y}* **bends** as *{x}* increases ({pvalue:p} "
    "against one line).",
    "step": "In {count} subjects the mean of *{y}* **steps** to a new level as *{x}* increases "
    "({pvalue:p} against one line).",
    "curve": "In {count} subjects the mean of *{y}* follows **a smooth curve** in *{x}* "
    "({pvalue:p} against one line). A bend and a step both fit clearly worse.",
    "unclear": "In {count} subjects the mean of *{y}* is **not one straight line** in *{x}* "
    "({pvalue:p}), but the data cannot choose between {kinds}.",
}
_COMPARISONS = {
    "knots differ": "**The knot differs** between the groups of *{by}* ({pvalue:p}).",
    "slopes differ": "There is **no clear evidence that the knot differs** between the groups of "
    "*{by}* ({pvalue:p}), but their lines are not parallel ({parallel:p}).",
    "no difference": "There is **no clear evidence that the knot differs** between the groups of "
    "*{by}* ({pvalue:p}), nor any against parallel lines ({parallel:p}).",
}


def describe_subject_verdict(analysis: RepeatedMeasuresAnalysis) -> Prose:
    """The answer of :func:`analyse_breakpoint` for repeated measures, in a few sentences."""
    verdict = phrase(
        _VERDICTS[analysis.verdict],
        count=analysis.n_subjects,
        x=analysis.axis.name,
        y=analysis.design.response,
        pvalue=analysis.pvalue_any_change,
        kinds=join_phrases(KINDS[kind] for kind in analysis.plausible),
    )
    return Prose(" ".join([verdict, *_describe_changes(analysis)]))


def describe_knot_comparison(comparison: KnotComparison) -> Prose:
    """The answer of :func:`compare_knots`, with the interval of the largest difference."""
    differences = comparison.differences.astype(object)  # a row keeps its labels' own type
    largest = differences.iloc[comparison.differences["estimate"].abs().argmax()]
    return phrase(
        _COMPARISONS[comparison.verdict]
        + " The largest difference of knots, {group} less {reference}, is {estimate}{unit} (95% "
        "interval {interval}).",
        by=comparison.by,
        pvalue=comparison.pvalue,
        parallel=comparison.pvalue_parallel,
        group=str(largest["group"]),
        reference=str(largest["reference"]),
        estimate=largest["estimate"],
        unit=" days" if comparison.axis.is_dates else "",
        interval=format_interval(largest["low"], largest["high"]),
    )


def show_subject_estimates(analysis: RepeatedMeasuresAnalysis) -> None:
    """The table of ``analysis.estimates``."""
    show_table(
        format_subject_estimates(analysis.estimates, analysis.axis),
        "The fitted mean. Each interval allows for any search for a knot, and for errors that are "
        "correlated or uneven within a subject."
        + (" A height is the mean at a knot." if analysis.fit.knots else ""),
    )


def _describe_changes(analysis: RepeatedMeasuresAnalysis) -> list[Prose]:
    axis, estimates, knots = analysis.axis, analysis.estimates, analysis.fit.knots
    if analysis.changes.empty:
        return []

    def describe_estimate(label: str) -> Prose:
        estimate, low, high = estimates.loc[label].to_numpy()
        template = "{estimate} (95% interval {interval})" if low < high else "zero, by assumption"
        return phrase(template, estimate=estimate, interval=format_interval(low, high))

    if len(knots) > 1:
        positions = join_phrases(format_position(knot, axis) for knot in knots)
        return [phrase("It changes more than once: at {positions}.", positions=positions)]
    subject = "the step comes just after" if analysis.kind == "step" else "the knot is at"
    subject = "the subjects' mean knot is at" if analysis.has_random_knot else subject
    condition = f"If it is {KINDS[analysis.kind]}, " if analysis.verdict == "unclear" else ""
    sentences = [
        phrase(
            (condition + subject if condition else subject.capitalize())
            + " {knot} (95% confidence set {knot_set}).",
            knot=format_position(analysis.knot, axis),
            knot_set=format_knot_set(analysis.confidence_set, axis),
        )
    ]
    if analysis.has_random_knot:
        template = (
            "The knots' standard deviation" + (", in days," if axis.is_dates else "") + " is {sd}."
        )
        sentences.append(phrase(template, sd=describe_estimate("knot sd")))
    if analysis.kind == "step":
        return [*sentences, phrase("Its size is {size}.", size=describe_estimate("jump 1"))]
    slopes = phrase(
        "The {slope} is {before} before it, and {after} after.",
        slope=("mean " if analysis.is_smooth else "")
        + "slope"
        + (" per day" if axis.is_dates else ""),
        before=describe_estimate("slope 1"),
        after=describe_estimate("slope 2"),
    )
    return [*sentences, slopes]
