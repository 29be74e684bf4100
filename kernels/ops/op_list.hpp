// The registry of operations. Each list calls X(Type) for its operations.
//
// A portable operation (team.hpp) is written once. To add one, add its row to a family below, and
// include its body in that family's header in kernels/ops/families/. Each back end compiles each
// family as one translation unit.
//
// A native operation has its own `run` overload in kernels/cpu/ and in kernels/cuda/.
#pragma once

// clang-format off
#define RF_RECEIVER_OPS(X) \
  X(Cfar)

#define RF_OFDM_OPS(X)     \
  X(DecodeOfdmHeaders)     \
  X(DemodulateOfdmSymbols) \
  X(FinishOfdmFrames)

#define RF_CHANNELIZER_OPS(X) \
  X(AverageDcOffset)          \
  X(ConvertSamples)           \
  X(CopyRows)                 \
  X(MeasureDcOffset)

#define RF_DSSS_OPS(X)   \
  X(DemodulateDsssTiles) \
  X(FinishDsssFrames)    \
  X(PlanDsssPayloads)    \
  X(ScoreBarker)         \
  X(SearchDsssFrames)

#define RF_SPECTRAL_OPS(X) \
  X(Bispectrum)            \
  X(BurstStatistics)       \
  X(PowerSpectrum)         \
  X(Spectrogram)

#define RF_TRAINING_OPS(X) \
  X(AdamW)                 \
  X(AdvanceStep)           \
  X(BatchNormBackward)     \
  X(BatchNormForward)      \
  X(CrossEntropy)          \
  X(DrawAugmentedBatch)    \
  X(DrawBatch)             \
  X(KnnVote)               \
  X(ReverseGradient)       \
  X(SoftmaxArgmax)         \
  X(TripletLoss)           \
  X(ZeroPadShard)

#define RF_RESIDUAL_OPS(X)             \
  X(ComplexBatchNormActivate)          \
  X(ComplexBatchNormActivateBackward)  \
  X(ComplexBatchNormCoefficients)      \
  X(ComplexBatchNormInputBackward)     \
  X(ComplexBatchNormMoments)           \
  X(ComplexBatchNormParameterBackward) \
  X(ConvertToComplexBf16)              \
  X(PoolMagnitude)                     \
  X(ReducePartialSums)

#define RF_IMPAIRMENT_FIT_OPS(X) \
  X(FitImpairments)

#define RF_PAYLOAD_OPS(X)  \
  X(AccumulateDsssPayload) \
  X(AccumulateOfdmPayload) \
  X(GatherCuts)

#define RF_FINGERPRINT_OPS(X) \
  X(ExtractWindows)           \
  X(ProjectFingerprints)      \
  X(ScoreDevices)             \
  X(ScoreReceiverOffsets)     \
  X(ScoreTemplates)           \
  X(TrackReceiverOffset)

#define RF_TENSOR_OPS(X)              \
  X(BatchedCfar)                      \
  X(FoldToChannelsFirst)              \
  X(FoldWeightGradient)               \
  X(GatherConvBlockParameters)        \
  X(GradientReversalBackward)         \
  X(MagnitudeBackward)                \
  X(MagnitudeForward)                 \
  X(ModReluBackward)                  \
  X(ModReluForward)                   \
  X(ScatterConvBlockGradients)        \
  X(SumChannelSlices)                 \
  X(TensorBatchNormForward)           \
  X(TensorBatchNormInputBackward)     \
  X(TensorBatchNormParameterBackward) \
  X(TensorBatchNormStatistics)        \
  X(TensorBatchNormSums)              \
  X(TripletLossBackward)              \
  X(TripletLossForward)               \
  X(UnfoldToChannelsLast)             \
  X(UnfoldWeight)

#define RF_SIGNAL_OPS(X)       \
  X(ApplyMultipath)            \
  X(BispectrumRows)            \
  X(BispectrumRowsBackward)    \
  X(BispectrumSpectraBackward) \
  X(ComputeFourierTables)      \
  X(ComputePathFilters)        \
  X(ExtendSpectra)             \
  X(NormalizeSignals)          \
  X(NormalizeSignalsBackward)  \
  X(OverlapAddFrames)          \
  X(SumMatrixRows)             \
  X(TraceIntegrationPaths)     \
  X(WeighIntegrationPaths)

#define RF_NATIVE_OPS(X)     \
  X(ComplexConv1dActivate)   \
  X(ConvStack)               \
  X(DecodeConvolutionalCode) \
  X(DenseBackward)           \
  X(DenseClassify)           \
  X(DenseForward)            \
  X(DetectPreambles)         \
  X(FilterRows)              \
  X(FrameTransform)          \
  X(KnnSearch)               \
  X(Shuffle)                 \
  X(TensorConv1dBackward)    \
  X(TensorConv1dForward)     \
  X(TransformBlocks)

// Native operations that are aliases of the templates in block.hpp, and so cannot be
// forward-declared.
#define RF_CONV_BLOCK_OPS(X) \
  X(ComplexConv1dBackward)   \
  X(ComplexConv1dForward)    \
  X(ComplexConv1dPack)       \
  X(Conv2dBackward)          \
  X(Conv2dForward)           \
  X(Conv2dPack)              \
  X(ConvBackward)            \
  X(ConvForward)             \
  X(ConvPack)

#define RF_STRUCT_OPS(X)   \
  RF_RECEIVER_OPS(X)       \
  RF_OFDM_OPS(X)           \
  RF_DSSS_OPS(X)           \
  RF_SPECTRAL_OPS(X)       \
  RF_CHANNELIZER_OPS(X)    \
  RF_TRAINING_OPS(X)       \
  RF_RESIDUAL_OPS(X)       \
  RF_IMPAIRMENT_FIT_OPS(X) \
  RF_PAYLOAD_OPS(X)        \
  RF_FINGERPRINT_OPS(X)    \
  RF_TENSOR_OPS(X)         \
  RF_SIGNAL_OPS(X)         \
  RF_NATIVE_OPS(X)

#define RF_ALL_OPS(X) RF_STRUCT_OPS(X) RF_CONV_BLOCK_OPS(X)
// clang-format on
