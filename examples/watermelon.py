"""ID3 and C4.5 on the watermelon table of Zhou Zhihua's textbook. Writes watermelon.png in the current folder."""

from pathlib import Path

import pandas as pd

from fastforest import C45Classifier, ID3Classifier, entropy, export_text, gain_ratio, information_gain, plot_tree

table = pd.read_csv(Path(__file__).parent / "data" / "watermelon.csv", dtype=str)
X, y = table.drop(columns=["编号", "好瓜"]), table["好瓜"]

print(f"Entropy of 好瓜: {entropy(y):.3f} bits\n")
print("       gain  gain ratio")
for name in ["编号", *X]:
    print(f"{name}  {information_gain(table[name], y):.3f}  {gain_ratio(table[name], y):10.3f}")

id3 = ID3Classifier().fit(X, y)
print(f"\nID3 fits {id3.score(X, y):.0%} of the rows:")
print(export_text(id3))

c45 = C45Classifier().fit(X, y)
print(f"C4.5 prunes its tree, and fits {c45.score(X, y):.0%}:")
print(export_text(c45))

# The row number has the highest gain of all, and says nothing about a new melon.
numbered = table.drop(columns="好瓜")
for model in (ID3Classifier(), C45Classifier()):
    root = numbered.columns[model.fit(numbered, y).tree_.feature[0]]
    print(f"Given the row number 编号 too, {type(model).__name__} starts with {root}")

plot_tree(id3).figure.savefig("watermelon.png")
print("Wrote watermelon.png")
