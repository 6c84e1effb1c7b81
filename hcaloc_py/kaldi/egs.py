"""nnet3 training examples, streamed as whole minibatches.

On disk they would outgrow the features, and Kaldi's compression would round the targets. The layout is that
of NnetExample::Write in Kaldi's src/nnet3/nnet-example.cc.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np

from hcaloc_py.kaldi.datadir import Utterance


def _integer(value: int) -> bytes:
    return struct.pack("<bi", 4, value)


def _matrix_header(name: str, times: range, chunks: int, columns: int) -> bytes:
    """Rows run over chunks within each time, the order that nnet3's TDNN layers use without copying."""
    rows = _integer(len(times) * chunks)
    indexes = b"".join(b"\x7f" + _integer(n) + _integer(t) + _integer(0) for t in times for n in range(chunks))
    return f"<NnetIo> {name} <I1V> ".encode() + rows + indexes + b"FM " + rows + _integer(columns)


def minibatch_count(utterances: list[Utterance], minibatch: int) -> int:
    return max(1, round(sum(len(utterance.targets) for utterance in utterances) / minibatch))


def shuffled_chunks(utterances: list[Utterance], chunk: int, minibatch: int, rng: np.random.Generator) -> np.ndarray:
    """(minibatch, chunk of it, 2): utterance and first frame. Chunk edges move from epoch to epoch."""
    starts = []
    for index, utterance in enumerate(utterances):
        frames = len(utterance.targets)
        first = np.arange(-rng.integers(chunk), frames, chunk).clip(0, max(0, frames - chunk))
        starts.append(np.column_stack([np.full(len(first), index), first]))
    shape = (minibatch_count(utterances, minibatch), minibatch // chunk, 2)
    return np.resize(rng.permutation(np.concatenate(starts)), shape)


def minibatches(
    utterances: list[Utterance], plan: np.ndarray, chunk: int, context: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Features (time, chunk, dimension), in a reused buffer, and targets (time, chunk, output).

    Past an utterance's ends its edge frames repeat, as they do in nnet3-compute.
    """
    dimension = utterances[0].dimension
    features = np.empty((chunk + 2 * context, plan.shape[1], dimension), np.float32)
    rows = [row.data for row in features.reshape(-1, dimension)]
    lengths = np.array([len(utterance.targets) for utterance in utterances])
    targets, first_target = np.concatenate([u.targets for u in utterances]), lengths.cumsum() - lengths
    first_byte = np.array([utterance.first_byte for utterance in utterances])
    with ExitStack() as stack:
        arks = {ark: stack.enter_context(ark.open("rb")) for ark in {u.features.ark for u in utterances}}
        descriptors = np.array([arks[utterance.features.ark].fileno() for utterance in utterances])
        for batch in plan:
            which, first = batch.T
            frames = (first + np.arange(-context, chunk + context)[:, None]).clip(0, lengths[which] - 1)
            offsets = first_byte[which] + 4 * dimension * frames
            sources = np.broadcast_to(descriptors[which], frames.shape)
            for row, descriptor, offset in zip(rows, sources.ravel().tolist(), offsets.ravel().tolist()):
                os.preadv(descriptor, [row], offset)
            yield features, targets[first_target[which] + frames[context : context + chunk]]


def write_examples(pipe: IO[bytes], batches: Iterator[tuple[np.ndarray, np.ndarray]]) -> None:
    headers = None
    for number, (features, targets) in enumerate(batches):
        if headers is None:
            chunk, chunks, outputs = targets.shape
            context = (len(features) - chunk) // 2
            headers = (
                _matrix_header("input", range(-context, chunk + context), chunks, features.shape[-1]),
                _matrix_header("output", range(chunk), chunks, outputs),
            )
        pipe.write(f"minibatch-{number} \0B<Nnet3Eg> <NumIo> ".encode() + _integer(2))
        for header, values in zip(headers, (features, targets)):
            pipe.writelines([header, np.ascontiguousarray(values, np.float32).data, b"</NnetIo> "])
        pipe.write(b"</Nnet3Eg> ")
