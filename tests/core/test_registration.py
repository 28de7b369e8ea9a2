import dataclasses
import itertools
import pickle
import threading

import numpy as np
import pytest
from scipy import ndimage

import retinalign as ra
from retinalign.density.table import FAMILIES
from retinalign.geometry.matrices import similarity_matrix
from retinalign.geometry.models import MODELS, fit_transform
from retinalign.images.image import Patient
from retinalign.images.simulation import simulate_pair, view_transform
from retinalign.optimizers.table import OPTIMIZERS
from retinalign.scoring.measures import MEASURES
from retinalign.work import Cancelled, stoppable
from support import miss, texture


def test_the_sample_is_found_with_nothing_given(sample, result):
    assert (result.verdict, result.run.model) == ("reliable", "similarity")
    assert miss(result.transform, sample.truth) < 0.5


@pytest.mark.parametrize(("angle", "degrees"), [(-11, 12), (28, 22), (90, 15), (-140, 18)])
def test_any_rotation_and_scale_is_found(angle, degrees, result):
    pair = simulate_pair(view_transform((200, 30), angle, degrees))
    found = ra.register(result.reference, pair.slo)
    assert found.verdict == "reliable"
    assert miss(found.transform, pair.truth) < 1


def test_the_floating_image_may_be_the_wider(sample, result):
    found = ra.register(result.floating, result.reference)
    assert found.verdict == "reliable"
    assert miss(found.transform.inverse, sample.truth) < 1


def test_a_curved_field_gets_a_curved_model(result):
    points = np.random.default_rng(0).uniform(0, 384, (30, 2))
    truth = fit_transform("quadratic", points, view_transform((400, 0), 3, 28)(points) + 5e-4 * (points - 192) ** 2)
    found = ra.register(result.reference, simulate_pair(truth).slo)
    assert found.transform.is_curved
    assert miss(found.transform, truth) < 1


def test_a_mirrored_image_is_found_and_is_at_most_check(sample, result):
    found = ra.register(result.reference, sample.slo.pixels[:, ::-1])
    assert (found.verdict, found.run.assessment.mirrored) == ("check", True)
    assert "mirrored" in found.reason
    assert miss(found.transform, sample.truth.after(np.array([[-1, 0, 383], [0, 1, 0], [0, 0, 1.0]]))) < 1


def test_unrelated_images_fail_and_keep_a_best_guess(result):
    found = ra.register(result.reference, texture(0, (300, 300), 3))
    assert found.verdict == "failed"
    assert np.isfinite(found.transform([[150, 150]])).all()


@pytest.mark.parametrize("direction", range(0, 360, 45))
def test_a_pose_off_by_one_percent_is_not_reliable(direction, sample, result):
    step = 0.01 * sample.fundus.shape[1] * np.exp(1j * np.radians(direction))
    assert (
        ra.assess(result.reference, result.floating, sample.truth.displaced((0, 0), step.real, step.imag)).verdict
        != "reliable"
    )


def test_a_pose_that_holds_in_only_part_is_not_reliable(sample, result):
    assert ra.assess(result.reference, result.floating, sample.truth).verdict == "reliable"
    torn = sample.slo.pixels.copy()
    torn[:, 230:] = np.roll(torn[:, 230:], 9, axis=0)
    assert "only part" in ra.assess(result.reference, torn, sample.truth).reason


@pytest.mark.parametrize(
    ("field", "values", "word"),
    [("laterality", "RL", "eyes"), ("patient", (Patient.of("a"), Patient.of("b")), "patients")],
)
def test_headers_that_disagree_give_at_most_check(field, values, word, sample):
    images = [
        dataclasses.replace(image, **{field: value})
        for image, value in zip((sample.fundus, sample.slo), values, strict=True)
    ]
    found = ra.register(*images)
    assert found.verdict == "check"
    assert f"different {word}" in found.reason


def test_a_wrong_spacing_does_not_stop_the_search(sample):
    fundus, slo = (
        dataclasses.replace(image, spacing_mm=(mm, mm)) for image, mm in ((sample.fundus, 0.01), (sample.slo, 0.025))
    )
    assert miss(ra.register(fundus, slo).transform, sample.truth) < 0.5


def test_the_result_is_the_same_on_any_number_of_threads(sample, result):
    alone = ra.register(sample.fundus, sample.slo, threads=1)
    assert (alone.transform, alone.run.trace) == (result.transform, result.run.trace)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_optimizer_recovers_a_planted_transform(optimizer, sample, result):
    start = sample.truth.displaced((290, 640), 5, -4, 1.0)
    found = ra.register(
        result.reference, result.floating, optimizer=optimizer, start=start, model="rigid", match_vessels=False
    )
    assert miss(found.run.trace.steps.up_to(1).best(True), sample.truth) > 3
    assert miss(found.transform, sample.truth) < 0.6


def test_annealing_repeats_under_its_seed(result):
    first, again, other = (
        ra.register(result.reference, result.floating, optimizer="annealing", seed=seed) for seed in (1, 1, 2)
    )
    assert first.transform == again.transform != other.transform


@pytest.mark.parametrize("model", MODELS)
def test_each_model_stays_within_its_freedom(model, result):
    pair = simulate_pair(view_transform((150, 0), 0 if model == "translation" else 4))
    scale = pair.truth.scale_at((0, 0))
    start = pair.truth.displaced((0, 0), 3, -2.5)  # 3.9 px off, so that only the optimizer can mend it
    found = ra.register(
        result.reference, pair.slo, model=model, scale=scale, start=start, match_vessels=False
    ).transform
    assert miss(found, pair.truth) < (1.5 if found.is_curved else 1)
    assert found.is_curved == (MODELS[model].degree > 1)
    if not MODELS[model].free_scale:
        assert found.matrix[:2, :2].T @ found.matrix[:2, :2] == pytest.approx(scale**2 * np.eye(2))


CHOICES = zip(
    ["sturges", "taylor", *(f"{kind}:{family.offered[0]}" for kind, family in FAMILIES.items())],
    MEASURES,
    itertools.cycle([True, False]),
)


@pytest.mark.parametrize(("estimator", "measure", "pyramid"), list(CHOICES))
def test_every_family_and_measure_settles_near_the_truth(estimator, measure, pyramid, sample, result):
    options = {"estimator": estimator, "measure": measure, "pyramid": pyramid, "model": "rigid"}
    start = sample.truth.displaced((0, 0), 3, -2.5)  # 3.9 px off, so that only the optimizer can mend it
    found = ra.register(result.reference, result.floating, start=start, match_vessels=False, **options)
    assert miss(found.transform, sample.truth) < 1.5


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"optimizer": "exhaustive", "model": "quadratic"}, "12 parameters"),
        ({"preset": "best"}, "choose from automatic"),
        ({"measure": "renyi:-1"}, "order above 0"),
        ({"scale": 0}, "scale"),
        ({"seed": -1}, "seed"),
        ({"scale": "0.6"}, "scale"),
        ({"pyramid": "off"}, "True or False"),
        ({"angle_range": (0, 1e5)}, "-180 to 180"),
        ({"angle_range": (5, 1)}, "lower first"),
        ({"optimiser": "simplex"}, "no setting"),
    ],
)
def test_impossible_settings_are_refused_with_the_reason(options, reason, result):
    with pytest.raises(ra.RetinalignError, match=reason):
        ra.register(result.reference, result.floating, **options)


def test_legg_follows_the_papers_protocol(result):
    pair = simulate_pair(view_transform((410, 70), 1.5))
    scale = pair.truth.scale_at((0, 0))
    found = ra.register(result.reference, pair.slo, preset="legg", scale=scale)
    steps = found.run.trace.steps
    levels = [stage for stage in steps.stages if stage.kind == "global"]
    assert [stage.level for stage in levels] == [4, 2, 1]
    poses = [steps.pose(index) for index in range(len(steps))]
    angles = np.split(np.round([pose.angle_at((0, 0)) for pose in poses], 3), [stage.first for stage in levels[1:]])
    assert sorted(set(angles[0])) == list(np.arange(-3, 3.5, 0.5))
    assert (len(set(angles[1])), set(angles[2])) == (3, {1.5})
    assert poses[0]((191.5, 191.5)) == pytest.approx((705, 705), abs=0.01)
    assert found.objective.floating.values.shape == (260, 260)
    assert miss(found.transform, pair.truth) < 2


def test_legg_fails_on_a_turn_beyond_its_range_and_says_so(result):
    pair = simulate_pair(view_transform(angle=25))
    found = ra.register(result.reference, pair.slo, preset="legg")
    assert abs(found.transform.angle_at((0, 0))) <= 3.001
    assert (found.verdict, "automatic search" in found.reason) == ("failed", True)
    assert found.transform.scale_at((0, 0)) == pytest.approx(pair.truth.scale_at((0, 0)), rel=0.01)


def test_rajwade_states_its_evaluations_and_finds_an_affine_map():
    reference = texture(5, (64, 64), 4)
    matrix = similarity_matrix(0.9, 12, (31.5, 31.5), (33, 30))
    floating = 255 - ndimage.affine_transform(reference, matrix[[1, 0, 2]][:, [1, 0, 2]], order=1, mode="nearest")
    found = ra.register(reference, floating, preset="rajwade", estimator="isocontour:32", scale_range=(0.85, 1.1))
    assert sum(stage.evaluations or 0 for stage in found.run.trace.stages) == found.run.evaluations
    assert miss(found.transform, ra.Transform.from_matrix(matrix), (64, 64)) < 0.5


def test_a_rough_start_is_fitted_to_the_vessels(sample, result):
    found = ra.register(result.reference, result.floating, start=sample.truth.displaced((290, 640), 12, 9, 2))
    assert miss(found.transform, sample.truth) < 0.5


def test_the_surface_is_the_runs_own_objective(result):
    surface = result.surface(dx=[-6, -3, 0, 3, 6], angle=[-1, 0, 1])
    assert surface.shape == (3, 5)
    assert surface[1, 2] == surface.max() == pytest.approx(result.run.score, abs=1e-6)


def test_regions_are_left_out_and_one_that_leaves_nothing_is_an_error(sample):
    found = ra.register(sample.fundus, sample.slo, reference_regions=(ra.Region(130, 540, 320, 740, exclude=True),))
    assert found.reference.plane(1).covers(np.array([[225, 640], [420, 640]])).tolist() == [False, True]
    assert miss(found.transform, sample.truth) < 1
    with pytest.raises(ra.RetinalignError, match="regions leave too little"):
        ra.register(sample.fundus, sample.slo, reference_regions=(ra.Region(0, 0, 20, 20),))


def test_progress_advances_and_a_run_can_be_cancelled(result):
    stop, events = threading.Event(), []

    def watch(event):
        events.append(event)
        if event.objective is not None and len(event.steps()) > 20:
            stop.set()

    with stoppable(stop), pytest.raises(Cancelled):
        ra.register(result.reference, result.floating, progress=watch)
    assert [event.fraction for event in events] == sorted(event.fraction for event in events)
    assert len(events[-1].steps()) == 21


def test_runs_and_settings_are_plain_values(result):
    assert pickle.loads(pickle.dumps(result.run)) == result.run
    assert len({ra.Settings.of("legg"), ra.Settings.of("legg", estimator="scott")}) == 1


def test_a_region_cannot_make_a_partly_wrong_pose_reliable(result):
    pair = simulate_pair(view_transform((300, 0), 5, 25))
    middle = (ra.Region(130, 130, 250, 250),)
    found = ra.register(result.reference, pair.slo, model="translation", floating_regions=middle)
    assert miss(found.transform, pair.truth) > 14
    assert found.verdict != "reliable"


def test_a_preset_beside_settings_fills_in_its_values():
    changed = ra.Settings.of("rajwade", seed=3).changed(preset="legg", measure="nmi", estimator=None)
    assert changed == ra.Settings.of("legg", seed=3, measure="nmi")
