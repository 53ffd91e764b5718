"""The baseline of repairs.py: shows the model FILE with TASK, and writes the code block of its reply back."""

import json
import os
import re
import sys
import urllib.request
from pathlib import Path

file, task = Path(sys.argv[1]), sys.argv[2]
question = (
    f"{task}\n\n{file}:\n```python\n{file.read_text()}```\n\nReply with the whole corrected file in one code block."
)
body = {
    "model": os.environ["SORDINO_MODEL"],
    "messages": [{"role": "user", "content": question}],
    "temperature": 0.2,
    "max_tokens": 250,
    "stop": ["```\n\n"],  # Or an explanation after the code could reach the limit, which fails the task.
}
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
request = urllib.request.Request(
    os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode(), headers
)
with urllib.request.urlopen(request) as reply:
    text = json.load(reply)["choices"][0]["message"]["content"]
print(text)
if block := re.search(r"```\w*\n(.*?)(?:```|\Z)", text, re.DOTALL):
    file.write_text(block[1])
