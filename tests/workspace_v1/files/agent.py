import re


def answer(text, context):
    topic = re.search(r"topic\d+x", text)[0]
    told = [line.split()[-1] for line in str(context).splitlines() if topic in line]
    return told[-1] if told else "unknown"
