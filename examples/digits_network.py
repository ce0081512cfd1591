"""A two-layer network on scikit-learn's digits, trained by `gdfast.minimize` with Adam."""

import numpy as np
from scipy.special import log_softmax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gdfast

PIXELS, HIDDEN, CLASSES = 64, 64, 10
SHAPES = [(PIXELS, HIDDEN), (HIDDEN,), (HIDDEN, CLASSES), (CLASSES,)]
ENDS = np.cumsum([np.prod(shape) for shape in SHAPES])


def layers(weights):
    """`minimize` moves one array, so the two matrices and their biases are views of it."""
    parts = np.split(weights, ENDS[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, SHAPES, strict=True)]


def forward(weights, X):
    first, first_bias, second, second_bias = layers(weights)
    hidden = np.maximum(X @ first + first_bias, 0.0)
    return hidden, log_softmax(hidden @ second + second_bias, axis=1)


def loss_and_gradient(weights, X, y):
    """The mean cross-entropy, and its gradient by backpropagation."""
    hidden, log_chances = forward(weights, X)
    truth = np.eye(CLASSES)[y]
    by_score = (np.exp(log_chances) - truth) / len(y)
    by_hidden = (by_score @ layers(weights)[2].T) * (hidden > 0.0)
    slopes = [X.T @ by_hidden, by_hidden.sum(axis=0), hidden.T @ by_score, by_score.sum(axis=0)]
    return -(truth * log_chances).sum() / len(y), np.concatenate([s.ravel() for s in slopes])


def main():
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, test_size=0.25, random_state=0)
    X, X_watched, y, y_watched = train_test_split(X, y, test_size=0.15, random_state=0)
    result = gdfast.minimize(
        loss_and_gradient,
        np.random.default_rng(0).normal(0.0, 0.1, ENDS[-1]),
        gradient=True,
        data=(X, y),
        optimizer="adam",
        learning_rate=0.005,
        batch_size=32,
        epochs=100,
        validation=(X_watched, y_watched),
        stop=gdfast.Stop(patience=10),
    )
    accuracy = np.mean(forward(result.x, X_test)[1].argmax(axis=1) == y_test)
    print(f"stopped on {result.stop_reason} after {result.epochs_run} epochs")
    print(f"held-out accuracy: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
