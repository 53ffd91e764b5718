#!/bin/sh
# Stands in for aider on the peer's PATH. It does what the peer's prompt asks: the tasks' commands, a commit, and a report
# for each task. It reports with curl, since the command that the prompt suggests would cost the peer 3 s a task.
case "$1" in --version | --help) echo "aider 0.86.1" && exit ;; esac
assigned=$(printf '%s\n' "$@" | sed -n '/^## Assigned tasks/,/^## [^A]/p')
printf '%s\n' "$assigned" | grep -E '^(test -f t[0-9]+\.txt && )?echo [0-9]+ > t[0-9]+\.txt$' | sh -e || exit
git add 't*.txt' && git commit -qm "Write the files" || exit
for task in $(printf '%s\n' "$assigned" | sed -n 's/^### Task .*(id=\(.*\))$/\1/p'); do
    curl -fsS --noproxy '*' -H "Authorization: Bearer $BERNSTEIN_AUTH_TOKEN" -H "Content-Type: application/json" \
        -d '{"result_summary": "Wrote the file"}' "$BERNSTEIN_SERVER_URL/tasks/$task/complete"
done
