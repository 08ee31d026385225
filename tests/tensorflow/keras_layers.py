"""Keras's built-in layers. Each entry is a layer with its arguments, and specs for `make_inputs`."""

ROWS, STEPS, IMAGES, VOLUMES = "f n,6", "f n,m,4", "f n,m,8,4", "f n,m,4,4,2"
PICTURES, MOVIES = "p n,8,10,3", "f n,m,5,5,2"
BY_RANK = {1: STEPS, 2: IMAGES, 3: VOLUMES}

LAYERS = {
    "Dense(3, 'gelu')": [STEPS],
    "EinsumDense('abc,cde->abde', (None, 2, 3), bias_axes='de')": [STEPS],
    "Embedding(3, 4, mask_zero=True)": ["k n,m"],
    "TernaryDense(3)": [ROWS],
    "ReversibleEmbedding(3, 4)": ["k n,m"],
    "AdaptiveAveragePooling2D(3)": ["f n,7,8,2"],
    "AdaptiveMaxPooling1D(2)": ["f n,7,2"],
    "Masking()": [STEPS],
    "BatchNormalization()": [IMAGES],
    "LayerNormalization()": [STEPS],
    "GroupNormalization(2)": [IMAGES],
    "RMSNormalization()": [STEPS],
    "UnitNormalization()": [STEPS],
    "SpectralNormalization(Dense(3))": [ROWS],
    "Normalization(mean=1.0, variance=2.0)": [ROWS],
    "Rescaling(0.5, 1)": [IMAGES],
    "LSTM(3, return_sequences=True, dropout=0.2, recurrent_dropout=0.2)": [STEPS],
    "GRU(3, go_backwards=True, return_state=True)": [STEPS],
    "Bidirectional(SimpleRNN(3, return_sequences=True))": [STEPS],
    "RNN([LSTMCell(3), GRUCell(2, reset_after=False)])": [STEPS],
    "ConvLSTM2D(2, 3, padding='same')": [MOVIES],
    "TimeDistributed(Dense(2))": ["f n,3,4"],
    "MultiHeadAttention(2, 4, dropout=0.1, use_bias=False)": [STEPS, STEPS],
    "GroupQueryAttention(2, 4, 2, use_bias=False)": [STEPS, STEPS],
    "Attention(use_scale=True)": [[STEPS, STEPS]],
    "AdditiveAttention()": [[STEPS, STEPS]],
    "Dot(-1, normalize=True)": [[STEPS, STEPS]],
    **{
        f"{name}()": [[STEPS, STEPS]]
        for name in ["Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"]
    },
    **{
        f"{name}()": [ROWS]
        for name in ["ReLU", "LeakyReLU", "PReLU", "ELU", "Softmax", "ActivityRegularization"]
    },
    **{
        f"{name}(0.3)": [STEPS]
        for name in ["Dropout", "SpatialDropout1D", "GaussianDropout", "GaussianNoise", "AlphaDropout"]
    },
    "Flatten()": ["f n,3,4"],
    "Reshape((-1, 2))": [ROWS],
    "Permute((2, 1))": [STEPS],
    "RepeatVector(3)": [ROWS],
    "Conv1D(3, 2, padding='causal', dilation_rate=2)": [STEPS],
    "Conv2D(4, 3, groups=2, padding='same')": [IMAGES],
    "UpSampling2D(interpolation='bilinear')": ["f n,3,4,2"],
    "Resizing(5, 7)": [IMAGES],
    "CenterCrop(4, 5)": [PICTURES],
    "CategoryEncoding(3, output_mode='multi_hot')": ["k n,4"],
    "CategoryEncoding(3, output_mode='count')": ["k n,4"],
    "Discretization([-1.0, 0.5])": [ROWS],
    "STFTSpectrogram(frame_length=8, frame_step=4, fft_length=8)": ["f n,24,1"],
}
for _rank, _spec in BY_RANK.items():
    for _layer in [
        f"Conv{_rank}D(3, 2, strides=2)",
        f"Conv{_rank}DTranspose(3, 3, strides=2, padding='same')",
        f"MaxPooling{_rank}D(padding='same')",
        f"AveragePooling{_rank}D(2)",
        f"GlobalMaxPooling{_rank}D()",
        f"GlobalAveragePooling{_rank}D()",
        f"ZeroPadding{_rank}D()",
        f"Cropping{_rank}D(1)",
        f"UpSampling{_rank}D()",
        *(
            [f"SeparableConv{_rank}D(3, 2)", f"DepthwiseConv{_rank}D(2, depth_multiplier=2)"]
            if _rank < 3
            else []
        ),
    ]:
        LAYERS[_layer] = [_spec]

# No gradient flows through these.
AUGMENTATIONS = [
    "AutoContrast()",
    "Solarization(0.1, 0.5)",
    "Equalization(bins=8)",
    "ContrastLimitedAdaptiveHistogramEqualization(tile_grid_size=(2, 2))",
    "RandomBrightness(0.2)",
    "RandomColorDegeneration(0.5)",
    "RandomColorJitter(brightness_factor=0.1, hue_factor=0.1)",
    "RandomContrast(0.2)",
    "RandomCrop(4, 5)",
    "RandomElasticTransform()",
    "RandomErasing()",
    "RandomFlip()",
    "RandomGaussianBlur()",
    "RandomGrayscale()",
    "RandomHue(0.2)",
    "RandomInvert()",
    "RandomPerspective()",
    "RandomPosterization(4)",
    "RandomRotation(0.2)",
    "RandomSaturation(0.2)",
    "RandomSharpness(0.5)",
    "RandomShear(0.2, 0.2)",
    "RandomTranslation(0.2, 0.2)",
    "RandomZoom(0.2)",
]
