"""Statistics, tables, reports, saliency, figures and the quantities in the Propositions."""
