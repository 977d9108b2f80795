"""Recommend from clicks: fit, test against popularity, and serve a visitor."""

import pandas as pd

import fastmc

# For your own: fastmc.read_ratings("clicks.csv", implicit=True)
likes = fastmc.generate_clustered_ratings().ratings.query("rating == 1")
clicks = fastmc.Ratings.from_frame(likes[["user", "item"]], implicit=True)
print(clicks.summary())

train, test = clicks.split(test=0.1)
model = fastmc.ImplicitRecommender().fit(train)
result = fastmc.evaluate(model, test)
print(result)

print(model.recommend([0, 1], n=3))
visit = pd.DataFrame({"user": "guest", "item": [3, 14, 15]})
print(model.recommend_for(visit, n=3, explain=True))
