"""Keras to full int8. A program of its own, since the converter is loud and can crash.

Arguments: the `.keras` file, and the `.npz` to write, which gets the `graph` and the float model's
`scores` of the checks. Its input is an `.npz` of `calibration` and `checks` features.
"""

import gc
import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

# Keras imports these if it can, which is a third of its start, and a conversion uses none.
_UNUSED = ("matplotlib", "pandas", "scipy", "sklearn")


def convert(model_file: str, result_file: str) -> None:
    from codegen.ensemble.framework import keras, tf  # isort: skip
    from tensorflow.lite.python import schema_py_generated as schema
    from tensorflow.lite.tools import flatbuffer_utils
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    model = keras.saving.load_model(model_file, compile=False)
    # A fixed batch of one leaves no shape arithmetic in the graph.
    one_window = tf.TensorSpec((1, model.input_shape[1]), tf.float32)
    traced = tf.function(lambda x: model(x, training=False), autograph=False)
    frozen = convert_variables_to_constants_v2(traced.get_concrete_function(one_window))
    features = dict(np.load(io.BytesIO(sys.stdin.buffer.read())))

    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([row[None]] for row in features["calibration"])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    # The newer quantizer silently leaves splits in float, depending on the calibration data.
    converter.experimental_new_quantizer = False
    # tflite-runtime 2.14, the last for armv7, has one scale for a whole dense layer.
    converter._experimental_disable_per_channel_quantization_for_dense_layers = True
    with ThreadPoolExecutor(1) as pool:
        scores = pool.submit(lambda: np.asarray(model(features["checks"])[0]))
        converted = flatbuffer_utils.convert_bytearray_to_object(converter.convert())
    if any(t.type == schema.TensorType.FLOAT32 for t in converted.subgraphs[0].tensors):
        sys.exit("the converter left part of the graph in float")
    flatbuffer_utils.strip_strings(converted)
    graph = np.frombuffer(flatbuffer_utils.convert_object_to_bytearray(converted), np.uint8)
    np.savez(result_file, graph=graph, scores=scores.result())


if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(_UNUSED))  # type: ignore[arg-type]
    gc.disable()
    convert(*sys.argv[1:])
    os._exit(0)  # TensorFlow takes most of a second to unload
