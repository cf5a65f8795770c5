"""A model's input side: datapoints, and the buffers that Collect fills from them."""
