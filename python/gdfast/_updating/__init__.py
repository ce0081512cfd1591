"""`Model.update`: one pass over new rows, at the user's rate or at gdfast's own pace."""
