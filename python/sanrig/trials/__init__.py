"""Trials: a survey lists the sites that the passing tests reach, and each trial disturbs one of them."""
