"""A spam filter: sparse word counts, text labels, and an l1 penalty that picks out the words.

Pass a file with a "label<TAB>message" line for each message, such as the SMS Spam Collection
(Almeida and Gomez Hidalgo 2011). With no file, it makes up messages from a few templates.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

import gdfast

PHRASES = {
    "spam": "win a prize|claim your free gift|urgent offer|reply now|cheap loans|you are selected",
    "ham": "see you at lunch|running late|how was the trip|thanks again|dinner at ours|miss you",
    "either": "call me|today|this week|are you free|let me know|on your phone|good news|tonight",
}


def made_up_messages(count: int, rng: np.random.Generator) -> list[tuple[str, str]]:
    def phrase(label: str) -> str:
        other = "ham" if label == "spam" else "spam"
        kind = rng.choice([label, "either", other], p=[0.55, 0.4, 0.05])
        return str(rng.choice(PHRASES[kind].split("|")))

    labels = rng.choice(["ham", "spam"], count, p=[0.8, 0.2]).tolist()
    return [(label, ", ".join(phrase(label) for _ in range(5))) for label in labels]


rng = np.random.default_rng(0)
if len(sys.argv) > 1:
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    pairs = [line.partition("\t")[::2] for line in lines if line]
else:
    pairs = made_up_messages(4000, rng)
labels, messages = np.array(pairs, dtype=object)[rng.permutation(len(pairs))].T
cut = 4 * len(pairs) // 5

words = CountVectorizer()
model = gdfast.fit(words.fit_transform(messages[:cut]), labels[:cut], loss="logistic", l1=1e-3)
accuracy = np.mean(model.predict(words.transform(messages[cut:])) == labels[cut:])

print(f"{model.stop_reason} after {model.epochs_run} passes; held-out accuracy {accuracy:.1%}")
print(f"{np.count_nonzero(model.coef)} of {len(model.coef)} words are in use")
strongest = words.get_feature_names_out()[np.argsort(-model.coef)[:8]]
print(f"the surest signs of {model.classes[1]}: {', '.join(strongest)}")
