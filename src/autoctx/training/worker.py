"""One training, as a job on any host that has autoctx: python -m autoctx.training.worker ORDER.json

It prints its progress, and then its result. Started again, it goes on from the checkpoint beside the order.
"""

import base64
import sys
import time
from dataclasses import replace
from pathlib import Path

from autoctx.core import extras
from autoctx.core.codec import decode, encode
from autoctx.core.errors import AutoctxError
from autoctx.core.training import Order, Trained

CHECKPOINT = "checkpoint.safetensors"


def train(order: Order, place: Path) -> Trained:
    began = time.monotonic()
    extras.require(extras.of_backend(order.backend))
    from autoctx.providers.local import checkpoint, pretrained
    from autoctx.training import loop
    from autoctx.training.spelling import Spelling, batch_of

    base, size = order.brief.base, order.recipe.batch_size
    folder = pretrained.find(Path(), base.name, base.revision)[0] if base else None
    spelling = Spelling(order, folder)
    rows, held = ([spelling.row(*example) for example in side] for side in (order.train, order.validation))
    learner: loop.Learner
    if order.backend == "mlx":
        from autoctx.training.mlx_learner import MlxLearner

        learner = MlxLearner(order, spelling.vocabulary)
    else:
        from autoctx.training.torch_learner import TorchLearner, network_for

        learner = TorchLearner(network_for(order, folder, spelling.vocabulary, rows), order)
    steps, began = loop.fit(learner, rows, order, place / CHECKPOINT, began, lambda n: print(n, flush=True))
    losses = [loss for at in range(0, len(held), size) for loss in learner.losses(batch_of(held[at:][:size]))]
    trained = Trained(steps, loop.planned_steps(order), time.monotonic() - began, losses, learner.device)
    if order.lineage is None:
        return trained
    card = replace(spelling.card, lineage=order.lineage | {"backend": order.backend, "steps": steps})
    files = checkpoint.Checkpoint(card, spelling.tokenizer, learner.weights()).files()
    packed = {name: base64.b64encode(content).decode() for name, content in files.items()}
    return replace(trained, model=checkpoint.id_of(files), files=packed)


def main(path: Path) -> None:
    try:
        print(encode(train(decode(Order, path.read_text("utf-8")), path.parent)))
    except AutoctxError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
