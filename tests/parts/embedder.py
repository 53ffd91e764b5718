"""A real embedding model."""

from .cache import cached

MODEL, REVISION = "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"


def embedder_folder():
    def build(directory):
        from huggingface_hub import hf_hub_download

        for name in ("config.json", "model.safetensors", "tokenizer.json"):
            hf_hub_download(MODEL, name, revision=REVISION, local_dir=directory)

    return cached("minilm", (MODEL, REVISION), build)
