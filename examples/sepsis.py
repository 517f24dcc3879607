"""Treatment policies on ICU-Sepsis, a benchmark built from intensive-care records. The return is survival.

It is a test for algorithms, not medical advice: the optimum exploits the errors of the fitted model.

    pip install icu-sepsis
    python examples/sepsis.py
"""

import gymnasium
import icu_sepsis  # noqa: F401  It registers the environment.

import playout as po


def main(path="sepsis.html", train_steps=20_000_000):
    ward = gymnasium.make("Sepsis/ICU-Sepsis-v2").unwrapped
    arrays = ward.dynamics
    patients = po.Table(arrays["tx_mat"], arrays["r_mat"], start=arrays["d_0"], name="ICU-Sepsis")

    entries = {
        "optimal": "optimal",
        "clinicians": ward.expert_policy,
        "q-learning": po.QLearning(),
        "sarsa": po.Sarsa(),
        "random": "random",
    }
    comparison = po.compare(patients, entries, seeds=3, train_steps=train_steps, seed=0)
    print(comparison, end="\n\n")

    # A hospital has no model, only records. Would 20,000 of them show that the optimal policy is better?
    records = po.record(patients, ward.expert_policy, episodes=20_000, seed=0)
    judged = po.evaluate_log(records, comparison.row("optimal").policy, return_range=(0, 1))
    print(judged, end="\n\n")

    results = {"With the model": comparison, "The optimal policy, judged from records alone": judged}
    print("Wrote", po.report(results, path))
    return comparison, judged


if __name__ == "__main__":
    main()
