"""Choosing from a picker."""


def pick(page, question, choice):
    picker = page.get_by_role("group", name=question)
    picker.get_by_role("searchbox").fill(choice)
    picker.get_by_role("radio", name=choice).first.check()
