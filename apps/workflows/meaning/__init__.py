"""The mathematics of filing and discovery by meaning. Nothing here knows about Django."""
