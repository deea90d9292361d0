"""Models small enough to trace in a moment, written as a user would write them."""

import keras
from keras import ops

from zoo import layers, models
from zoo.ops import random


def pixel_network(classes=3, dropout=0.3, regularized=True):
    penalty = keras.regularizers.L2(1e-2) if regularized else None
    return keras.Sequential(
        [
            keras.Input((None, None, 3)),
            keras.layers.Rescaling(1 / 128, -1),
            keras.layers.Conv2D(
                6, 3, padding="same", use_bias=False, kernel_regularizer=penalty, name="first"
            ),
            layers.BatchNormalization(momentum=0.8, name="norm"),
            keras.layers.ReLU(),
            layers.Dropout(dropout),
            keras.layers.Conv2D(classes, 1, name="logits"),
        ]
    )


@keras.saving.register_keras_serializable("tests")
class PixelClassifier(models.Model):
    def __init__(self, dropout=0.3, regularized=True, **kwargs):
        super().__init__(**kwargs)
        self.network = pixel_network(3, dropout, regularized)
        self.build((None, None, None, 3))

    def build(self, input_shape):
        pass

    def call(self, images, training=None):
        return self.network(images, training=training)


class ToyGAN(models.Model):
    """Learns to produce 2-D points like those it is shown."""

    def __init__(self):
        super().__init__()
        self.generator = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
        self.discriminator = keras.Sequential(
            [
                keras.Input((2,)),
                keras.layers.Dense(16, "tanh", kernel_regularizer=keras.regularizers.L2(1e-3)),
                layers.Dropout(0.1),
                keras.layers.Dense(1),
            ]
        )
        self.build((None, 2))

    def build(self, input_shape):
        pass

    def compile(self, generator_optimizer, discriminator_optimizer, **options):
        super().compile(generator_optimizer, **options)
        self.discriminator_optimizer = discriminator_optimizer

    def phases(self):
        critic, artist = self.discriminator, self.generator
        return [
            models.Phase(
                "discriminator",
                critic.trainable_variables,
                self.discriminator_optimizer,
                self.critic_losses,
            ),
            models.Phase(
                "generator", artist.trainable_variables, self.optimizer, self.artist_losses
            ),
        ]

    def critic_losses(self, real):
        return {
            "real": ops.softplus(-self.discriminator(real, training=True)),
            "fake": ops.softplus(self.score_fakes(real)),
        }

    def artist_losses(self, real):
        return {"fooling": ops.softplus(-self.score_fakes(real))}

    def score_fakes(self, real):
        fakes = self.generator(random.normal(ops.shape(real)))
        return self.discriminator(fakes, training=True)
