"""From a recipe to its network."""

from lowres.core.settings.recipe import Recipe
from lowres.core.settings.sections import RNNSettings
from lowres.models.network import Network
from lowres.models.rnn.network import RNN
from lowres.models.transformer.network import Transformer


def build_network(recipe: Recipe, vocabulary_size: int) -> Network:
    network: Network
    if isinstance(recipe.model, RNNSettings):
        network = RNN(recipe.model, recipe.regularization, vocabulary_size)
    else:
        network = Transformer(recipe.model, recipe.regularization, vocabulary_size)
    network.tagged = bool(recipe.transfer.helpers)
    network.name_dropouts()
    return network
