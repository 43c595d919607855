"""What a fitted model uses: saliency, the weights of edges, and figures of the brain."""
