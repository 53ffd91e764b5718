title: Kode
source: https://github.com/shareAI-lab/Kode
package: npm:@shareai-lab/kode
no_package: its package was not available
program: kode
context: 131072
max_output: 8192
args: [-p, "{brief}"]
files:
  .kode.json: |
    {"modelProfiles": [{"name": "sordino", "provider": "openai", "modelName": "{model}", "baseURL": "{base_url}",
       "apiKey": "{token}", "maxTokens": {max_output}, "contextLength": {context}, "isActive": true, "createdAt": 1}],
     "modelPointers": {"main": "{model}", "task": "{model}", "compact": "{model}", "quick": "{model}"}}
