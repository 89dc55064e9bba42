"""Writes a Transformer as two ONNX graphs: one for the encoder, and one for the decoder's step."""

from pathlib import Path

from translator_server.engines.onnx.blocks import attention_of, cached_head_size, state_size
from translator_server.engines.onnx.builder import Graph, WeightsFile
from translator_server.engines.onnx.encoder_graph import EncoderGraph
from translator_server.engines.onnx.layout import ENCODER, FORMAT_VERSION, STEP, WEIGHTS, Layout
from translator_server.engines.onnx.step_graph import StepGraph
from translator_server.engines.reference import write_probe
from translator_server.errors import LoadError
from translator_server.weights.transformer import Transformer


def write_onnx(transformer: Transformer, folder: Path, compute_type: str) -> None:
    """`compute_type` is "int8" or "float32"."""
    encoder, decoder = transformer.encoder, transformer.decoder
    if attention_of(encoder).relative_keys is not None:
        raise LoadError("The onnx engine lacks Shaw's relative positions. Remove 'engine'.")
    with (folder / WEIGHTS).open("wb") as file:
        weights = WeightsFile(file)
        EncoderGraph(Graph(weights, compute_type), transformer, encoder).save(folder / ENCODER)
        encoder_bytes = file.tell()
        StepGraph(Graph(weights, compute_type), transformer, decoder).save(folder / STEP)
        step_bytes = file.tell() - encoder_bytes
    Layout(
        **write_probe(transformer, folder),
        precision=compute_type,
        layers=len(decoder.layers),
        heads=decoder.heads,
        head_size=cached_head_size(decoder),
        step_bytes=step_bytes,
        source_vocabulary=list(encoder.vocabulary),
        target_vocabulary=list(decoder.vocabulary),
        state_size=state_size(decoder),
        format_version=FORMAT_VERSION,
    ).save(folder)
