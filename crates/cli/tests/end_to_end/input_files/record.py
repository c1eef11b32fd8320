"""Writes the files that the tests cannot encode themselves. Needs pillow, soundfile, ai-edge-litert and mediapipe."""

from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import soundfile
from ai_edge_litert import schema_py_generated as schema
from mediapipe.tasks.metadata import metadata_schema_py_generated as described
from PIL import Image

FOLDER = Path(__file__).parent / "files"


def table(kind: Any, **fields: Any) -> Any:
    result = kind()
    vars(result).update(fields)
    return result


def packed(root: Any, identifier: bytes) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), identifier)
    return bytes(builder.Output())


def write_mirror(name: str, shape: list[int], about_input: Any) -> None:
    """A TFLite model that returns its input, with metadata."""
    about_graph = table(described.SubGraphMetadataT, inputTensorMetadata=[about_input])
    about = packed(table(described.ModelMetadataT, subgraphMetadata=[about_graph]), b"M001")
    tensors = [table(schema.TensorT, name=tensor, shape=shape) for tensor in ("x", "y")]
    cast = table(schema.OperatorT, inputs=[0], outputs=[1])
    code = schema.BuiltinOperator.CAST
    model = table(
        schema.ModelT,
        version=3,
        operatorCodes=[table(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[table(schema.SubGraphT, tensors=tensors, inputs=[0], outputs=[1], operators=[cast])],
        buffers=[schema.BufferT(), table(schema.BufferT, data=np.frombuffer(about, np.uint8))],
        metadata=[table(schema.MetadataT, name="TFLITE_METADATA", buffer=1)],
    )
    (FOLDER / name).write_bytes(packed(model, b"TFL3"))


def main() -> None:
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(1600) / 16000)
    for extension in ("flac", "mp3", "ogg", "aiff"):
        soundfile.write(FOLDER / f"tone.{extension}", tone, 16000)

    orange = Image.new("RGB", (16, 16), (240, 130, 20))
    orange.convert("CMYK").save(FOLDER / "orange-cmyk.jpg", quality=95)
    orange.save(FOLDER / "orange-progressive.jpg", quality=95, progressive=True)

    audio = table(described.AudioPropertiesT, sampleRate=8000, channels=1)
    kind = described.ContentProperties.AudioProperties
    content = table(described.ContentT, contentPropertiesType=kind, contentProperties=audio)
    write_mirror("sound.tflite", [800], table(described.TensorMetadataT, content=content))
    options = table(described.NormalizationOptionsT, mean=[127.0], std=[128.0])
    step = table(described.ProcessUnitT, optionsType=described.ProcessUnitOptions.NormalizationOptions, options=options)
    write_mirror("picture.tflite", [1, 2, 2, 3], table(described.TensorMetadataT, processUnits=[step]))


if __name__ == "__main__":
    main()
