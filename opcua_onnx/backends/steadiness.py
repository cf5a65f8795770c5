"""Whether a graph's run time is settled by its input shapes alone. Only such a model may run on the event loop."""

from typing import Any

# The work of these operators follows from the shapes of their inputs.
_SHAPE_BOUND = frozenset(
    """Abs Acos Acosh Add And ArgMax ArgMin ArrayFeatureExtractor Asin Asinh Atan Atanh AveragePool BatchNormalization
    Binarizer Cast CastLike Ceil Celu Clip Concat Constant Conv ConvTranspose Cos Cosh CumSum DepthToSpace
    DequantizeLinear Div Dropout DynamicQuantizeLinear Einsum Elu Equal Erf Exp FeatureVectorizer Flatten Floor GRU
    Gather GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GroupNormalization
    HardSigmoid HardSwish Hardmax Identity Imputer InstanceNormalization IsInf IsNaN LRN LSTM LabelEncoder
    LayerNormalization LeakyRelu Less LessOrEqual LinearClassifier LinearRegressor Log LogSoftmax LpNormalization MatMul
    MatMulInteger Max MaxPool Mean Min Mish Mul Neg Normalizer Not OneHotEncoder Or PRelu Pow QLinearConv QLinearMatMul
    QuantizeLinear RNN Reciprocal Relu Round SVMClassifier SVMRegressor Scaler ScatterElements ScatterND Selu Shape
    Sigmoid Sign Sin Sinh Size Softmax Softplus Softsign SpaceToDepth Sqrt Sub Sum Tan Tanh ThresholdedRelu Transpose
    TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor Trilu Where Xor ZipMap""".split()  # noqa: SIM905
)
# These take a size or an axis as a value, in every input from this position on.
_SIZED_FROM = dict.fromkeys(("ConstantOfShape", "Range"), 0) | dict.fromkeys(
    """Expand OneHot Pad ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare Reshape Resize Slice Split Squeeze Tile TopK Unsqueeze Upsample""".split(),  # noqa: SIM905
    1,
)


def is_steady(graph: Any) -> bool:
    """False for any operator that is not known to be harmless: loops and branches among them."""
    from_data = {value.name for value in graph.input} - {weights.name for weights in graph.initializer}
    settled = {"", *(weights.name for weights in graph.initializer)}
    for node in graph.node:
        in_order = all(name in settled or name in from_data for name in node.input)
        if node.domain not in ("", "ai.onnx", "ai.onnx.ml") or not in_order:
            return False
        if node.op_type in _SIZED_FROM:
            if not from_data.isdisjoint(node.input[_SIZED_FROM[node.op_type] :]):
                return False
        elif node.op_type not in _SHAPE_BOUND:
            return False
        fixed = node.op_type in ("Shape", "Size") or from_data.isdisjoint(node.input)
        (settled if fixed else from_data).update(node.output)
    return True
