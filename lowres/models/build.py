"""From a recipe to its network."""

from lowres.models.network import Network
from lowres.models.rnn import RNN
from lowres.models.transformer import Transformer
from lowres.recipe import Recipe
from lowres.recipe_sections import RNNSettings


def build_network(recipe: Recipe, vocabulary_size: int) -> Network:
    network: Network
    if isinstance(recipe.model, RNNSettings):
        network = RNN(recipe.model, recipe.regularization, vocabulary_size)
    else:
        network = Transformer(recipe.model, recipe.regularization, vocabulary_size)
    network.tagged = bool(recipe.transfer.helpers)
    return network
