"""Fit a forest to the handwritten digits that scikit-learn ships, and see how well and how fast it does."""

from time import perf_counter

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastforest import RandomForestClassifier

digits = load_digits()
X, X_test, y, y_test = train_test_split(digits.data, digits.target, stratify=digits.target, random_state=0)

# A checkout has no compiled kernels at first, and that wait must not count in the time below.
RandomForestClassifier(n_estimators=2).fit(X, y).predict(X_test)

start = perf_counter()
forest = RandomForestClassifier(n_estimators=200, n_jobs=-1, random_state=0).fit(X, y)
print(f"Fitted {len(forest.estimators_)} trees to {len(X):,} images in {perf_counter() - start:.3f} s")
print(f"Accuracy on {len(X_test)} held-out images: {forest.score(X_test, y_test):.3f}")

votes = forest.predict_votes(X_test[:1])[0]
print(f"The first of them is a {y_test[0]}; {votes.max():.0f} trees vote for {forest.classes_[votes.argmax()]}")

best_pixels = forest.feature_importances_.argsort()[::-1][:3]
print("The most telling pixels:", ", ".join(digits.feature_names[pixel] for pixel in best_pixels))
