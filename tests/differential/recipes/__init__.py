"""Ways to add a few nodes to a draft. A recipe proposes freely, and the draft rejects what does not run."""

from tests.differential.values import RejectedError

# Each recipe, and how often it is chosen.
RECIPES = {}


def recipe(weight):
    def register(function):
        RECIPES[function] = weight
        return function

    return register


def apply_one(draft, recipes=RECIPES, most_nodes=30):
    """Tries one recipe, and leaves the draft as it was if that fails."""
    steps, values = len(draft.steps), len(draft.values)
    try:
        draft.random.choices(list(recipes), list(recipes.values()))[0](draft)
        if sum(len(step.nodes) for step in draft.steps) > most_nodes:
            raise RejectedError
    except RejectedError:
        del draft.steps[steps:], draft.values[values:]
