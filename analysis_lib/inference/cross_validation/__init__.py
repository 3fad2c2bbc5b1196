"""Cross-validation: how well does a model predict rows that it has not seen?"""
