"""A born-again tree (Breiman and Shang, 1996): one tree that learns to imitate a forest."""

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from fastforest.data.schema import learn_schema
from fastforest.data.targets import Targets
from fastforest.data.weights import check_weights
from fastforest.forest.fit import ForestData, ForestParameters, plan_forest
from fastforest.forest.sampling import Bagging, draw_seeds
from fastforest.models.base import describe_fit
from fastforest.models.cart import DecisionTreeRegressor
from fastforest.models.tree_base import SingleTreeRegressor


class BornAgainTreeRegressor(SingleTreeRegressor):
    """A tree that is fitted to a forest's predictions for many made-up rows."""

    def __init__(self, *, n_estimators=100, max_depth=8, ccp_alpha=0.0, n_jobs=None, random_state=None):
        self._keep_parameters(locals())

    def fit(self, X, y, sample_weight=None):
        random = check_random_state(self.random_state)
        schema, matrix = learn_schema(X, owner=type(self).__name__)
        matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
        targets = self._task.read(y, len(matrix), type(self).__name__)
        weights = check_weights(sample_weight, len(matrix), targets)

        data = ForestData(schema, matrix, targets, weights, n_jobs=self.n_jobs, task=self._task)
        plan = plan_forest(data, ForestParameters(tree=DecisionTreeRegressor(), bagging=Bagging()))
        forest = plan.ensemble(plan.grow(draw_seeds(random, self.n_estimators)))

        # Each made-up row is a real one, with a quarter of its values taken from other rows.
        shape = 10 * len(matrix), schema.n_features
        own, others = random.randint(len(matrix), size=(shape[0], 1)), random.randint(len(matrix), size=shape)
        rows = np.take_along_axis(matrix, np.where(random.random_sample(shape) < 0.25, others, own), axis=0)

        answers = Targets(forest.predict(rows, self.n_jobs), None)
        data = ForestData(schema, rows, answers, n_jobs=self.n_jobs, task=self._task)
        tree = DecisionTreeRegressor(max_depth=self.max_depth, ccp_alpha=self.ccp_alpha)
        plan = plan_forest(data, ForestParameters(tree=tree, bagging=Bagging(bootstrap=False)))
        (grown,) = plan.grow(draw_seeds(random, 1))
        return self._become_fitted(describe_fit(schema, None, targets.values.shape[1]) | {"tree_": grown.tree})
