"""A system of your own: a scikit-learn regressor on normalised covariances, after Niu, Reeves and Gerstoft (2017).

egs/hca/s5/run.sh --config examples/niu.toml --plugin examples/niu.py
hcaloc locate --plugin examples/niu.py --model egs/hca/s5/exp/niu/niu pass.wav
"""

import numpy as np

from hcaloc_py import api


def features(observation: api.Observation) -> np.ndarray:
    """A row a window: the upper triangle of each frequency's covariance, scaled to unit trace."""
    covariance = api.covariances(observation)
    covariance /= np.einsum("wfkk->wf", covariance).real[..., None, None] + 1e-30
    upper = covariance[..., *np.triu_indices(covariance.shape[-1])].reshape(len(covariance), -1)
    return np.hstack([upper.real, upper.imag])


class Niu(api.System):
    name, colour = "niu", "#882255"

    @classmethod
    def train(cls, config: api.Config, data: api.TrainingData) -> dict[str, np.ndarray]:
        from sklearn.neural_network import MLPRegressor

        inputs, truth = map(np.vstack, zip(*((features(heard), true) for heard, true in data("train"))))
        angle = np.radians(truth[:, 0])
        targets = np.column_stack([np.sin(angle), np.cos(angle), truth[:, 1:]])
        scale, mean, spread = inputs.std(), targets.mean(axis=0), targets.std(axis=0) + 1e-9
        network = MLPRegressor(hidden_layer_sizes=[128], early_stopping=True, random_state=config.seed)
        network.fit(inputs / scale, ((targets - mean) / spread).astype(np.float32))
        (first, last), (first_bias, last_bias) = network.coefs_, network.intercepts_
        # A model holds plain arrays and no pickle, so that opening one runs no code.
        return {"w1": first / scale, "b1": first_bias, "w2": last * spread, "b2": last_bias * spread + mean}

    def estimate(self, observation: api.Observation) -> api.Estimates:
        learned = self.model.learned
        outputs = np.maximum(features(observation) @ learned["w1"] + learned["b1"], 0) @ learned["w2"] + learned["b2"]
        azimuth_deg = np.degrees(np.arctan2(outputs[:, 0], outputs[:, 1]))
        return api.Estimates.of_positions(np.column_stack([azimuth_deg, outputs[:, 2:]]))
