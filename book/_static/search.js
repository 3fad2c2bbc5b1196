// Extend Sphinx's search with the documentation of each function in FUNCTION_INDEX.
"use strict";

if (typeof Search !== "undefined") {
  const GUIDE_PAGE = "book/which_method";
  const REFERENCE_PAGE = "book/using/api";
  // Above any full-text match, and below an exact match of a function's name.
  const GUIDE_SCORE = 25;
  const FUNCTION_SCORE = 20;
  const stemmer = new Stemmer();
  const getStems = (text) => splitQuery(text.toLowerCase()).map((word) => stemmer.stemWord(word));
  const searchFullText = Search.performTermsSearch;

  Search.performTermsSearch = (searchTerms, excludedTerms) => {
    const results = searchFullText(searchTerms, excludedTerms);
    for (const result of results) {
      if (result[0] === GUIDE_PAGE) result[4] = GUIDE_SCORE;
    }
    for (const { name, summary, text } of searchTerms.size ? FUNCTION_INDEX : []) {
      const stems = new Set(getStems(text));
      if (![...searchTerms].every((term) => stems.has(term))) continue;
      const description = new Option(summary.replace(/:\w+:|`|\.$/g, "")).innerHTML;
      const anchor = `#analysis_lib.${name}`;
      results.push([REFERENCE_PAGE, name, anchor, description, FUNCTION_SCORE, REFERENCE_PAGE]);
    }
    return results;
  };
}
