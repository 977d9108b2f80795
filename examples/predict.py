"""Predict who will like what: fit, test, query and save. Writes model.fastmc."""

import fastmc

# For your own: fastmc.read_ratings("ratings.csv")
ratings = fastmc.Ratings.from_frame(fastmc.generate_ratings(100_000, n_users=2000, n_items=500))
print(ratings.summary())

train, test = ratings.split(test=0.05)
model = fastmc.GS1MC().fit(train)
print(fastmc.evaluate(model, test))

print(model.predict_frame([(0, 1), (0, 2), (1, 2)], interval=0.9))
print(model.recommend([0, 1], n=3))
model.save("model.fastmc")
