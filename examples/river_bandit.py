"""Four River policies choose among checkout pages while a bot inflates the worst one's revenue."""

import collections
import random

from river import bandit

from streamcatoni import AECat, CatoniMean, CatoniUCB

REVENUE = {"control": 10.0, "wallet": 12.0, "popup": 9.0}


def play(policy, steps=10_000):
    """How often the policy chose each page."""
    rng = random.Random(0)
    pulls = collections.Counter()
    for _ in range(steps):
        page = policy.pull(list(REVENUE))
        forged = page == "popup" and rng.random() < 0.01
        policy.update(page, 50_000.0 if forged else REVENUE[page] * rng.gammavariate(4, 1 / 4))
        pulls[page] += 1
    return pulls


def main():
    aecat = AECat(contamination=0.01)
    policies = {
        "EpsilonGreedy": bandit.EpsilonGreedy(0.1, seed=0),
        "EpsilonGreedy with CatoniMean": bandit.EpsilonGreedy(0.1, reward_obj=CatoniMean(), seed=0),
        "CatoniUCB": CatoniUCB(seed=0),
        "AECat": aecat,
    }
    for name, policy in policies.items():
        print(f"{name:<32}{dict(play(policy).most_common())}")
    print(f"\n{aecat.verdict}")


if __name__ == "__main__":
    main()
