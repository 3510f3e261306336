"""The built-in stop word lists: short lists of function words.

They exclude negation, degree and contrast ("not", "very", "but", 不, 很, 但), which determine the
sentiment of a review.
"""

_ENGLISH = """
a an the this that these those
i me my we us our you your he him his she her it its they them their
am is are was were be been being has have had do does did
i'm i've it's that's he's she's we're they're you're
and or as of to in on at by for from with into about than then there here
what which who whom when where how
"""

_CHINESE = """
的 了 着 吗 呢 吧 啊 呀 嘛 哦 之 与 及 或 于 把 被 我 你 您 他 她 它 们 这 那 是 在 和 个
我们 你们 他们 她们 它们 这个 那个 这些 那些 这里 那里 一个 以及 或者 因为 所以 然后 对于 关于
"""

STOP_WORD_LISTS = {"english": tuple(_ENGLISH.split()), "chinese": tuple(_CHINESE.split())}
STOP_WORD_LISTS["both"] = STOP_WORD_LISTS["english"] + STOP_WORD_LISTS["chinese"]
