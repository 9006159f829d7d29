"""A shard's models: staged on disk with all their codes first, then served by one small transaction."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from hashmesh_core.arrays import spans
from hashmesh_core.engine import Encoded
from hashmesh_core.errors import ConflictError, ExhaustedError, NotFoundError, UnavailableError, shown
from hashmesh_core.model import Model
from hashmesh_core.training.site import CHUNK_ROWS
from hashmesh_store.archive import model_to_bytes
from hashmesh_store.database import Database
from hashmesh_store.derived import MappedWorkspace, discard_others
from hashmesh_store.serving import Serving
from hashmesh_store.shard import Shard, StillWanted


def stage(
    shard: Shard,
    model_id: str,
    model: Model,
    changes: int,
    still_wanted: StillWanted = lambda: None,
    patience: float = -1,
) -> None:
    """Encode the shard under `model`. `changes` is the shard's count when the model's training began."""
    if not shard.upkeep.acquire(timeout=patience):
        raise UnavailableError("it is still encoding or indexing its rows")
    try:
        view = shard.view
        if model_id in view.models:
            return
        if model.schema != view.schema:
            raise ConflictError(f"the model takes {model.schema}, but the collection has {view.schema}")
        encoded, body = Encoded(model, MappedWorkspace(view.segment, model_id)), model_to_bytes(model)
        encoded.codes.reserve(len(view.vectors))
        for span in spans(len(view.vectors), CHUNK_ROWS):
            still_wanted()
            encoded.codes.append(model.encode(view.vectors[span]))
        with suppress(ExhaustedError):  # searches are right without it
            encoded.prepare(view.vectors)
        with shard.opened() as database:
            still_wanted()
            view = shard.view
            encoded.codes.append(model.encode(view.vectors[len(encoded.codes.values) :]))
            with database.transaction(
                database.state.but(models={**database.state.models, model_id: changes})
            ):
                database.put_model(model_id, body)
                database.put_codes(model_id, 0, encoded.codes.values)
            shard.view = replace(view, state=database.state, models={**view.models, model_id: encoded})
    finally:
        shard.upkeep.release()


def prepare_served(shard: Shard) -> None:
    """Let the served model's searcher catch up with the rows."""
    with shard.upkeep:
        view = shard.view
        discard_others(view.segment, view.models)
        if encoded := view.models.get(view.state.serving.model):
            encoded.prepare(view.vectors)


def promise(shard: Shard, epoch: int) -> None:
    """Record that `epoch` is taken, so that a later job picks a higher one even if this one half ends."""
    with shard.opened() as database:
        if epoch > database.state.promised:
            with database.transaction(database.state.but(promised=epoch)):
                pass
            shard.view = replace(shard.view, state=database.state)


def activate(
    shard: Shard, serving: Serving, keep: Collection[str] = (), replaces: Serving | None = None
) -> None:
    """Serve as told, in place of an earlier epoch or of `replaces`, and drop all other models but `keep`."""
    with shard.opened() as database:
        if serving > database.state.serving or replaces == database.state.serving:
            if serving.model and serving.model not in shard.view.models:
                raise NotFoundError(f"model {shown(serving.model)} is not staged here")
            _keep_only(shard, database, serving, keep)


def discard_staged(shard: Shard, keep: Collection[str] = ()) -> None:
    with shard.opened() as database:
        serving = database.state.serving
        if set(shard.view.models) - {serving.model, serving.previous, *keep}:
            _keep_only(shard, database, serving, keep)


def _keep_only(shard: Shard, database: Database, serving: Serving, keep: Collection[str]) -> None:
    state, wanted = database.state, {serving.model, serving.previous, *keep}
    kept = {name: changes for name, changes in state.models.items() if name in wanted}
    with database.transaction(
        state.but(models=kept, serving=serving, promised=max(state.promised, serving.epoch))
    ):
        for name in state.models.keys() - kept.keys():
            database.delete_model(name)
    shard.view = replace(
        shard.view, state=database.state, models={name: shard.view.models[name] for name in kept}
    )


def model_file(shard: Shard, model_id: str) -> bytes:
    with shard.opened() as database:
        if model_id not in database.state.models:
            raise NotFoundError(f"model {shown(model_id)} is not held here")
        return database.model(model_id)
