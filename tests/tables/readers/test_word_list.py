"""The reader of word lists."""

from tallybayes.preprocessing.text.tokenizer import Tokenizer
from tallybayes.tables.readers.word_list import read_word_list


def test_frequencies_and_tags_are_removed(write_file):
    text = "Type C接口 300 nz\n云计算 5\n凯特琳 nz\nvitamin c\nwindows 10 pro\ncafé bar\n"
    words = read_word_list(write_file(text, "words.txt"))
    assert words == ["Type C接口", "云计算", "凯特琳", "vitamin c", "windows 10 pro", "café bar"]
    assert "type c接口" in Tokenizer(user_words=tuple(words)).tokenize(["这个Type C接口很好"])[0]
