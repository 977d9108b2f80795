"""The model of implicit data: ids, their history and a pick model, without likes or factors."""
