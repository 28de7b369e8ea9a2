"""What a pane shows of a card: its picture, its verdict, and what can be done about a doubt."""

from functools import partial

from retinalign.eyes.cards import Card, Cards
from retinalign.measuring.chart import Chart
from retinalign.model.eye import Eye
from retinalign.registration.verdict import Verdict
from retinalign_app.jobs.pair_images import Trouble
from retinalign_app.widgets.notice import Offer
from retinalign_app.workspaces.context import Context
from retinalign_app.workspaces.eye_list.panel import EyePanel
from retinalign_app.workspaces.eye_list.states import State
from retinalign_app.workspaces.review.stage import Content

_MOVE_IT = "Right-click it in the list to move it."
_NOT_CONFIRMED = "These two are placed through other images. They share too few matching vessels to confirm it."


def content_of(context: Context, eyes: EyePanel, chart: Chart | None, eye: Eye, cards: Cards, card: Card) -> Content:
    aligned, first = cards.aligned, card.indices[0]
    offer: Offer | None = None
    if card.error is not None:
        state = State("error", "Cannot be read", str(card.error))
        offer = "Locate…", partial(context.repair_wanted.emit, Trouble(eye.images[first].link, card.error))
    else:
        is_single = len(card.indices) == 1
        state = (
            eyes.states.of_image(eye, first, card.assessment)
            if is_single
            else State.of(card.assessment, "Not confirmed")
        )
        doubtful = next((each for each in card.indices[::-1] if aligned.verdicts[each] != Verdict.RELIABLE), None)
        if state.is_doubtful:
            ends = card.indices[::-1] if doubtful is None else (doubtful, aligned.best_partner(doubtful))
            offer = "Align by hand", partial(align_by_hand, context, *ends)
        if state.mark == "failed":
            state = state._replace(reason=f"{state.reason} {_MOVE_IT}" if is_single else _NOT_CONFIRMED)
    origin = eye.id, card.in_frame, eye.images[aligned.linkage.anchor if card.in_frame else first].link.key
    scene = card.with_looks(eye)
    if chart is None or scene is None:
        return Content(card, scene, card.caption(eye), state, origin, offer, None)
    scene = scene.with_layers((each.layer, mapping) for each, mapping in chart.layers_in(card.captioned))
    return Content(card, scene, card.caption(eye), state, origin, offer, chart.mm_per_pixel(card.captioned))


def align_by_hand(context: Context, index: int, partner: int) -> None:
    if (eye := context.document.eye) is not None:
        ends = (index, partner) if (index, partner) in eye.runs else (partner, index)
        context.document.select_pair(*(eye.images[end].link for end in ends))
        context.manual_alignment_wanted.emit()
