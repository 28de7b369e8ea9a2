"""What the live plots show of a finished run: at its end, and at each level of its pyramid."""

from retinalign.display.panels import trail_reach
from retinalign.geometry.mapping import Mapping
from retinalign.registration.pipeline import register
from retinalign.registration.result import Result
from retinalign.registration.trace import Steps
from retinalign_app.workspaces.register.live_panel import Subject


class RunSubjects:
    """Making this takes too long for the window's thread. `known` is the pair's automatic result, if it has one."""

    def __init__(self, result: Result, known: Mapping | None) -> None:
        run, steps = result.run, result.run.trace.steps
        automatic = (known or _automatic_pose(result)) if run.failed else None
        shapes = run.reference.shape, run.floating.shape
        self.result, self.last = result, Subject(result.objective, run.transform, shapes, True, automatic=automatic)
        self._by_level = {
            stage.level: Subject(
                result.objective_at(stage),
                run.transform,
                shapes,
                True,
                trail_reach(steps, stage, run),
                automatic,
                stage.level,
            )
            for stage in steps.stages
            if stage.kind == "global" and stage.first < len(steps)
        }

    def at(self, so_far: Steps | None) -> Subject:
        stage = so_far.stages[-1] if so_far and so_far.stages else None
        return self._by_level.get(stage.level, self.last) if stage and stage.kind == "global" else self.last


def _automatic_pose(failure: Result) -> Mapping | None:
    if failure.settings.start == "search":  # it is that answer
        return None
    found = register(failure.reference, failure.floating)
    return None if found.run.failed else found.transform
