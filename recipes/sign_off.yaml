# A run that parks until a person signs.
#   engine run sign_off.yaml      exits with 3, and prints the command that approves it
name: sign_off
description: Write an announcement, have a person approve it, then publish it

vars:
  news: The office is closed on Friday.

steps:
  - id: draft
    action: file.write
    path: announcement/draft.txt
    content: "{{ news }}\n"
    files: [announcement/draft.txt]

  - id: review
    action: human
    title: Approve the announcement
    brief: |
      This goes to **everyone**:

      > {{ news }}

  - id: publish
    action: file.write
    path: announcement/published.txt
    content: "{{ news }}\nApproved by {{ steps.review.output.by }}.\n"

output: "Published {{ steps.publish.output }}"
