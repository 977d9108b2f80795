"""Discover groups of users and items, without saying how many, and compare them with the planted ones."""

from sklearn.metrics import adjusted_mutual_info_score

import fastmc

planted = fastmc.generate_clustered_ratings("blobs", n_users=600, n_items=300, observed=0.3, n_clusters=4)

groups = fastmc.CDMC().fit(planted.ratings)
print(groups.summary())
print(groups.cluster_sizes("user"))
print(groups.like_rates().round(2))
print(groups.distinctive_items(n=1))

agreement = adjusted_mutual_info_score(planted.user_clusters, groups.user_clusters_["cluster"])
print(f"Agreement with the planted groups of users: {agreement:.2f}")
